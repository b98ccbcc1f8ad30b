"""This package trains with privileged information: columns that a lab has and a game lacks."""
