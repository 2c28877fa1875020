"""`detlint confirm`. Only `child` imports torch, and it runs in a process of its own."""
