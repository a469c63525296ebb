"""Reads a real cluster."""
