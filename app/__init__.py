"""femtolab: a desktop workbench for OpenCL computing."""

__version__ = "0.1.0"
