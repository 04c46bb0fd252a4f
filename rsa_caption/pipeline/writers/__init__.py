"""The two ways to write captions: the token search, and a choice among whole captions."""
