"""The beam search, its options and the methods that score a step."""
