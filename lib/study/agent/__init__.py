"""The experiments on the agent."""
