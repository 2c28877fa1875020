"""Output formats. Each module named after one has `render(report) -> str`."""
