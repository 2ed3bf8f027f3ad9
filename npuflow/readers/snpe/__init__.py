"""Qualcomm SNPE profiles: benchmark tables and the text of snpe-diagview."""
