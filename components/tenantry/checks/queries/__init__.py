"""Answers single questions about a cluster's objects, with the matchers of the isolation proof."""
