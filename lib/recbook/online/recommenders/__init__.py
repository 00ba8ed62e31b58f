"""Online recommenders, with RecLab's interface."""
