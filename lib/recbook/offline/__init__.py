"""Offline evaluation. `runner.compare` is the entry point; `METRICS` and `PROTOCOLS` are the registries."""
