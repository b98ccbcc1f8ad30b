"""Detectors of affective states, from sparse observations."""
