"""Settings, from a configuration file and from flags."""
