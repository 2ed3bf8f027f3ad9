"""Findings, the verdict and gates, from a Report alone."""
