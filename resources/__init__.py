"""Icons, presets and small tables."""
