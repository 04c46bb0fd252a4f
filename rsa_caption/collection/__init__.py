"""The `caption` command's job: from groups of files to an output, sidecars and a report."""
