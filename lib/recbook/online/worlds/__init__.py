"""The simulated environments: `World` and its subclasses."""
