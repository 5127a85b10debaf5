"""What to hunt for: the model of a query, its readers, and the queries that are built in."""
