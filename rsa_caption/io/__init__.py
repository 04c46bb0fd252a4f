"""Files and streams: text, tables, tensors, and what the commands write."""
