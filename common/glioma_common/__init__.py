"""What sites and the coordinator agree on. Reads no patient file."""
