"""The coordinator, which only ever learns sums over sites."""
