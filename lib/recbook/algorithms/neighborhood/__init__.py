"""Nearest-neighbor collaborative filtering: `user`, `item` and `knn`."""
