"""A DATA folder: its patients, their labels and their splits."""
