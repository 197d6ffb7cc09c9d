"""Penalised least squares on compressed data. It knows nothing of tables, formulas or families.

A `Problem` holds the data's cross-products and its `Penalties`. At given penalty parameters it
factors into a few quantities, which a `Criterion` turns into one score. `optimise` minimises that
score, and `Problem.solve` gives the coefficients and their covariance.
"""
