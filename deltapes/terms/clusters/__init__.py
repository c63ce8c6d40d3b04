"""The terms of a many-body expansion."""
