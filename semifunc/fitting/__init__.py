"""Passes over the data that join the terms to the solver."""
