"""Turns findings into edits, and edits into patches or files."""
