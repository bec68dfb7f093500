"""How much time and memory featwalk takes."""
