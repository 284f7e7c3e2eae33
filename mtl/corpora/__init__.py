"""Reading users' files: bytes to lines, lines to a table, a table to rows, rows to splits."""
