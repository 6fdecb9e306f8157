"""Functions with known effects. A plan calls each on the real object, once and in order."""
