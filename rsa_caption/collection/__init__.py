"""Many images: groups, look-alikes, the feature cache and the writers."""
