"""What happens during a run besides moving: measurements and corrections."""
