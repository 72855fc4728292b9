"""Self-contained HTML pages: the report, and the look that all pages share."""
