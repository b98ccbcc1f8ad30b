"""This package trains detectors of affective states from sparse observations."""
