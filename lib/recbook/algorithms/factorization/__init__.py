"""Matrix factorization: `mf`, `als` and `ials`."""
