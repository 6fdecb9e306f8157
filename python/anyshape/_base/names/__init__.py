"""What `NamedArray` shares with the rules for names, which are in the functions' records."""
