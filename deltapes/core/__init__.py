"""The idea: pure terms, a surface made of them, and one evaluator."""
