"""Cassandra's format, as pomdp-solve defines it, with the deviations that published files use."""
