"""Tables and the result file, from and to disk."""
