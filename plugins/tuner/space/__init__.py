"""Parameters, the formulas over them, and the configurations that meet the restrictions."""
