"""The public functions, and result objects that save and show themselves."""
