"""Reports as people and other programs read them. Names from a model or a log stay text in all of them."""
