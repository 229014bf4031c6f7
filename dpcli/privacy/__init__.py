"""The only way from raw data to a release: parties that answer queries, with noise."""
