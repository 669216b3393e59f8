"""Molecular dynamics beside gamdpy, OpenMM and LAMMPS: `python -m benchmarks.md --help`."""
