"""A federation on one machine. It owns all the data, and so plays both roles."""
