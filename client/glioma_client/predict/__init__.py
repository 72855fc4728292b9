"""Answers for patients from a model alone."""
