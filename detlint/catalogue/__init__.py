"""The facts in `rules/`, loaded for the checks and for `runtime`."""
