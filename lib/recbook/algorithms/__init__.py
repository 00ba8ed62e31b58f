"""The built-in engines, a package for each family, and the modules that families share."""
