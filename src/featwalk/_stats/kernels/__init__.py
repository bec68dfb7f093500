"""Compiled loops: arrays in, arrays out. Import them lazily, because numba is slow to load."""
