"""From a model's specification to its estimate. Start reading at `loop.py`."""
