"""Prompts, and the in-process and remote language models."""
