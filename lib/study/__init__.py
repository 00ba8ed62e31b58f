"""Code that only the notebooks use. It is not in the wheel: an editable install or `reproduce` puts it on the path."""
