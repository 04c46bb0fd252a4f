"""Speed and memory, each beside a floor or a rival that is timed in the same run."""
