"""Fixed-point simulation. Kneron does not publish its arithmetic, so this is close, never bit-exact."""
