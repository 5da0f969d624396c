"""From what the user gave to classes: sources, the model, the one fit and its assignment."""
