"""A module for each operator, all behind one interface."""
