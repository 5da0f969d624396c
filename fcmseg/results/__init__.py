"""What a segmentation leaves: the result, its summary, its maps and their folder."""
