"""veridet's Python API."""
