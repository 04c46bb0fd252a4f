"""The one path from images to captions. docs/architecture.md walks through it."""
