"""What every layer shares: errors, options, threads, compiling, hashing and the image type."""
