"""Files that outlast a run: output folders and the cache."""
