"""The `Engine` base class, the registry of engine kinds, and saved engines."""
