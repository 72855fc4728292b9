"""How a site answers each kind of request."""
