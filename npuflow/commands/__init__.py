"""A file for each command. Each is a short list of stages, which ends in `stages.publish`."""
