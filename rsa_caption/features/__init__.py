"""Encoders, which turn pictures into features, and the cache of those features."""
