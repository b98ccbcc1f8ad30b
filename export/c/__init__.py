"""This package emits a Network as C, compiles it, and runs the libraries to verify them."""
