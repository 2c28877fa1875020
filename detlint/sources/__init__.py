"""Finds a project's files, decodes them and unwraps notebooks."""
