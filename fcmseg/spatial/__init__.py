"""What needs an element's neighbors: noise, smoothing and the bias field, in any dimension."""
