"""Each kind of document on a terminal."""
