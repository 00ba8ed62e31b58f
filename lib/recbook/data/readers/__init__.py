"""Readers of files and data frames.

A file is loaded in four stages, which `files.py` calls once each, in this order:

1. Source: `sources` finds the files in a directory or a zip archive.
2. Table: `formats` finds the file's format, whose reader returns a `tables.Table`.
3. Columns: `column_selection` assigns a role to each column, and `column_parsing` converts the values.
4. Ratings: `assembly` passes the columns to `recbook.data.columns.from_columns`.

A data frame starts at stage 3, in `frames`. To add a file format, see `formats`.
"""
