"""The model file: a zip of NumPy arrays and one JSON document. Reading it runs none of its code."""

from semifunc.storage.file import VERSION, FileError, read, write

__all__ = ["VERSION", "FileError", "read", "write"]
