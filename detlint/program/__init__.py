"""Follows the whole program over abstract values, and records in order what it seeds, draws, sets and calls."""
