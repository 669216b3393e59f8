"""How particles move. Each integrator contributes a piece to the step kernel."""
