"""Linear item-item models: `ease` and `sequence`."""
