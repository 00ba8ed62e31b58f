"""The experiments on the AI316 sampler and the graded API."""
