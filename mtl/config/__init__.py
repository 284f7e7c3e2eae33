"""The config: its schema, and how files and overrides become one.

Add a new key to `schema.py`, or a task's to `task.py`, and run `make docs`. A task's key counts
towards its records by itself. Any other that changes the records goes into `inputs_of`, in
`data/records/manifest.py`.
"""
