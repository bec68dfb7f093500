"""What every layer shares: the data, the problem, trials and the protocols."""
