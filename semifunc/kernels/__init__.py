"""Kernels as bases: free functions, then functions whose penalty is a plain sum of squares."""
