"""The public functions, which validate their arguments and call the lower layers."""
