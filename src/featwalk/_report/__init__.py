"""From plain data to pictures."""
