"""The tools with which a function is written as primitives, or as a host call."""
