"""The presets. Each reads from top to bottom as prepare, fit, assign."""
