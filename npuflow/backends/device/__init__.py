"""A USB device as a backend. It only runs models; the calls to Kneron PLUS are in `runtime/device`."""
