"""Text retrieval: the index of item metadata, the relevance of items to a plan, and its evidence."""
