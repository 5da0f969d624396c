"""Fast fuzzy c-means segmentation for photos, brain MRI and arrays."""
