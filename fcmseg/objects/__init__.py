"""From classes to things: numbered objects, their measurements, and outlines."""
