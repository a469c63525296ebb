"""Deploys many stacks in waves, and picks up after a run that was cut short."""
