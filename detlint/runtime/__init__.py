"""`confirm` and `twice`: the only package that imports torch, and only in child processes."""
