"""`--auto`: choose the settings that the user left open, for the fastest build that stays accurate."""
