"""What `npuflow example` writes: a tiny trained detector, and drawn pictures for it."""
