"""Compares a live cluster with its files, and undoes what was changed by hand."""
