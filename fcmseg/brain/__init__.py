"""What knows brains: where one is, which class is which tissue, and how tissues mix in a voxel."""
