"""Learning from one site's own patients."""
