"""The numbers of a fitted model."""
