"""`python -m recbook`, which is the `recbook` command."""

from recbook.cli.app import main

if __name__ == "__main__":
    main()
