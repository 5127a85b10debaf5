"""Building the Splunk app. `package` is a link to its static files, so that a wheel holds them."""
