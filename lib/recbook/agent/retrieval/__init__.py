"""User profiles and candidate retrieval."""
