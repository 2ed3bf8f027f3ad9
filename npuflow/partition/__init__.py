"""Pipeline stages for several devices, from a model or a profile."""
