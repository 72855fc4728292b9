"""A hospital's part in a study: its home, its connection and its replies."""
