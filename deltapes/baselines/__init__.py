"""Cheap potentials for a correction to build on."""
