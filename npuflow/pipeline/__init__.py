"""The flows behind the commands, each readable from top to bottom."""
