"""The built-in random forest."""
