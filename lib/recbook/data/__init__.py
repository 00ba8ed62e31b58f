"""`Ratings` and its id maps, file readers, downloads, splits and synthetic data."""
