"""Soft values, and every map that derives from them."""
