"""Images to weighted feature vectors, and centers back to the input's units."""
