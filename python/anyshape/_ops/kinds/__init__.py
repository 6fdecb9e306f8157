"""Arrays that are not plain numeric ndarrays: memmaps, structured arrays and pandas' tables."""
