"""The `explain` command's job: one caption replayed symbol by symbol, as text and as a plot."""
