"""The Python package, as its users meet it."""
