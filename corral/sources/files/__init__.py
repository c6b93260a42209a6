"""Files as lists: CSV, TSV, JSON Lines and xlsx, read into a handler's item type."""

from corral.sources.files.options import File

__all__ = ["File"]
