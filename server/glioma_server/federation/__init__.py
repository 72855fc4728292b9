"""The one verb, and the link that carries it."""
