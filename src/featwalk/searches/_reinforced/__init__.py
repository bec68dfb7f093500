"""The parts of the agents in Liu et al. 2021."""
