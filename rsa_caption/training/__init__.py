"""Training a speaker: datasets, the config and the loop."""
