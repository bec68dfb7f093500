"""What every layer shares: the data, the constraints, the problem, trials and the protocols."""
