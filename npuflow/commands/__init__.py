"""A file for each command. Each is a short list of stages, run by `stages.sequence`."""
