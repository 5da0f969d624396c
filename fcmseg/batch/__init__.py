"""Many inputs in one process."""
