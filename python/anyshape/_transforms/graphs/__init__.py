"""Graphs as objects that users hold, and the fallback that runs one op by op."""
