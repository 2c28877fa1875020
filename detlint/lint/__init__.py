"""The way from paths to the findings that are reported. Start at `pipeline.lint`."""
