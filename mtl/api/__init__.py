"""The Python interface. `mtl` itself exports its names."""
