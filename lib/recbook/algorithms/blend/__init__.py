"""Learning to rank over other engines' candidates: `blend`."""
