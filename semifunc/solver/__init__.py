"""Penalised least squares on compressed data. It knows nothing of tables, formulas or kernels."""
