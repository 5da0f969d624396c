"""What knows palettes: their color spaces, fitting, dithering and files."""
