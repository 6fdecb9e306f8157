"""Making arrays, and arranging their elements."""
