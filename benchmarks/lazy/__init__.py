"""Selection from tables that are not in memory."""
