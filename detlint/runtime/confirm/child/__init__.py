"""The part of `confirm` that imports torch and runs the user's code."""
