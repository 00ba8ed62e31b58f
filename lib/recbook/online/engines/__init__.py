"""Engines for the RecLab models whose formulas differ from those of the built-in kinds."""
