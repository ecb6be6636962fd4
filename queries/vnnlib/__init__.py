"""VNN-LIB, the property format of the neural-network verification competition."""
