"""Measuring captions: clusters of look-alikes, listeners and intervals."""
