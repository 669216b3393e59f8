"""What particles do to one another. Each contributes a piece to the step kernel."""
