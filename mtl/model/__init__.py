"""A task's whole model: its network and its n-gram path, mixed."""
