"""Samples from images or arrays, streamed one at a time."""
