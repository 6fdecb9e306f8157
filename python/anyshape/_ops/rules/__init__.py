"""The tools for a record's rules: one module for each of `vjp`, `demands` and `names`."""
