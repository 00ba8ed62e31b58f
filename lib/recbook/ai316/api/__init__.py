"""Request parsing, training and model storage for the graded API in `recbook.ai316.graded`."""
