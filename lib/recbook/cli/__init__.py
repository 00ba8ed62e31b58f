"""The `recbook` command. Subcommands import their dependencies when they run, so that --help is fast."""
