"""How terms are made from labelled frames."""
