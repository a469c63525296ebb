"""Diffs and fleet reports, as text, JSON, Markdown and HTML."""
