"""Reading a file: bytes to lines, lines to a table, and a table to rows."""
