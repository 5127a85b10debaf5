"""The command line: it parses and renders. Heavy imports wait inside each command, so help is instant."""
