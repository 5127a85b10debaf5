"""`check`: whether deployed rules still fit the events."""
