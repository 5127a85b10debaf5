"""Files to one typed table; labels, cases and splits."""
