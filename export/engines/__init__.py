"""This package writes the bindings through which game engines call a model."""
