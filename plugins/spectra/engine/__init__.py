"""Cross-sections of one gas on an OpenCL device."""
