"""This package trains a model of a continuous trace, such as arousal."""
