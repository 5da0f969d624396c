"""The BIDS App: a dataset's scans in, derivatives out."""
