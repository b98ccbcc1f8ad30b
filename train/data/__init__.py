"""This package turns sessions into labelled windows, split by player."""
