"""The TUNA experiments: reading the corpus, cross-validating models, and the report."""
