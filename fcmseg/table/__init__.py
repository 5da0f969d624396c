"""Clustering the rows of a table: reading it, the fit, and the files of `fcmseg cluster`."""
