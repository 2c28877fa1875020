"""`detlint twice`: run a command two times and find the first operator at which the runs part.

This process never imports torch. `boot/` and `recorder/` are loaded into the command's own interpreters.
"""
