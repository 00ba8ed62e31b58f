"""Stored preferences and fusion weights, in one SQLite file for each data set."""
