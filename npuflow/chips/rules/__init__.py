"""The hardware's conditions, one small function each, and the table that says where they apply."""
