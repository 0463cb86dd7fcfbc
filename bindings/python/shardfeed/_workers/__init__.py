"""Worker processes, and how batches come back from them."""
