"""`export`: captions go back into the user's table, a plain table, or the photos."""
