"""Logs, reports, profiles and NEFs, each read into a Report."""
