"""The array viewer's workspace."""
