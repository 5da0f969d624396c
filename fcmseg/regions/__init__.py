"""Segments that people recognize: classes from strokes, and whole regions."""
