"""Arrays and geometry to files."""
