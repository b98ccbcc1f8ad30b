"""This package trains with privileged information: columns that a study has and a game lacks."""
