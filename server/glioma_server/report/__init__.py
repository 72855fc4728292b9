"""What a study tells its coordinator."""
