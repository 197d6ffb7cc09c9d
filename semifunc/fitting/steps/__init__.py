"""The steps that only some models need. `fitting/loop.py` says when each one runs."""
