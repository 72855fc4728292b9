"""The study folder: its plan, identities and checkpoints."""
