"""Whether featwalk is right where the right answer is known."""
