"""This package trains the layers of a Network with torch."""
