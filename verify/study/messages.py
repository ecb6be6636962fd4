"""Joining a cause to the place in a study where it arose."""


def as_clause(error: Exception) -> str:
    """A message, to follow a colon. A path at its start keeps its capitals."""
    first, space, rest = str(error).partition(" ")
    return (first.lower() if first.isalpha() and first.istitle() else first) + space + rest
