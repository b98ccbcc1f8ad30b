"""This package scores weights, removes them, repairs the rest and searches for a size."""
