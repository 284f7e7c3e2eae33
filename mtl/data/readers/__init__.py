"""Reading a file: bytes to lines, lines to a table, and a table to rows.

To add a format, recognise its content in `formats.py`, and return a `Table`. Headers, columns and
labels then work as for any file. To add a labelling tool's JSON, recognise its rows in
`annotations.py`, and say which of them have a label.
"""
