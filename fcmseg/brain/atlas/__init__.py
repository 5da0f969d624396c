"""A probabilistic atlas of the head, and how it is laid over a scan of any contrast."""
