"""Working with the names of dimensions, which `NamedArray` and the rules for names share."""
