"""What the user asked for, checked: the models, where they come from, and how they are fed."""
