"""Data sets, networks, training, attacks, and the graph that every engine works from."""
