"""The stages of a build, in order: export, prepare, calibrate, a backend, review, gates, publish.

`sequence` runs them for every command, and `declarations` says which settings each of them reads.
"""
