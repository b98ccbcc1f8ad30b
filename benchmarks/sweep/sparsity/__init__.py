"""This package is the sweep that studies sparsity against accuracy."""
