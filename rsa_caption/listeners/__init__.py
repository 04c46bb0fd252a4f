"""Listeners: models that score finished captions against images."""
