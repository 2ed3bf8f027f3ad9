"""Findings, gates and diffs. They read only a Report, so they serve every source."""
