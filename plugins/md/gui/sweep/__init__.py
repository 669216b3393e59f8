"""The Sweep workspace."""
