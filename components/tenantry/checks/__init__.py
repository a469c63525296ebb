"""Judges rendered objects, with no cluster."""
