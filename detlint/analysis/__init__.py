"""Runs the whole analysis of one project: facts, program, checks, and the cache around them."""
