"""Reads a stacks folder: YAML in, overlays merged, the place of each value kept."""
