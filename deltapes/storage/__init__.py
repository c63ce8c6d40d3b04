"""Model files, and the shipped models."""
