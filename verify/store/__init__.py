"""The record of a run: one SQLite file, in which answers are keyed by content."""

from verify.store.writer import Store, open_store

__all__ = ["Store", "open_store"]
