"""The networks that sites train and the coordinator averages."""
