"""Everything that touches a patient. Runs inside a hospital."""
