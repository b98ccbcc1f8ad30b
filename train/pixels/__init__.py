"""This package trains a model that reads the screen, from videos of the sessions."""
