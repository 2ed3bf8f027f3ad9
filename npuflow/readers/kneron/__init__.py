"""Everything that Kneron's toolchain writes about a run."""
