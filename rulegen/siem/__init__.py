"""A SIEM as a source of events, a counter of hits and a sink. No other part of rulegen imports `connectors`."""
