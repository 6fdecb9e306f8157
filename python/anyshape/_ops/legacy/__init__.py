"""Rules that are not in records yet."""
