"""Flower's SuperLink inside the coordinator's process, with only its Fleet API served."""
