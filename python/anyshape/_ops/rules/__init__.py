"""What the rules in a record are given: for derivatives, for sizes and for names."""
