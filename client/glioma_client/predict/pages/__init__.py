"""What `predict` shows of each patient. Takes plain data, and needs no model."""
