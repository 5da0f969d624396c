"""A folder of results as a whole: its table and its report."""
