"""A study: a collector and parties that share nothing but a folder of JSON files."""
