"""Structure, dynamics and thermodynamics from frames and scalars, on a file or during a run."""
