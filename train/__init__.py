"""Logs to windows to trained and pruned Networks."""
