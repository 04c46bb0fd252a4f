"""Readers for groups of images, and for images with captions that people wrote."""
