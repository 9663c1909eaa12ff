"""The run folder: what is written to it, and what is read from it."""
