"""Weighted averages of fits: `average` and `auto`."""
