"""The Spectra workspace."""
