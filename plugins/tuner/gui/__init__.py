"""The Tuner workspace."""
