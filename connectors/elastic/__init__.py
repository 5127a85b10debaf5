"""Elasticsearch and OpenSearch, each through its maker's client."""
