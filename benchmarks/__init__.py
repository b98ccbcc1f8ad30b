"""Latency and memory harness, results, and the report."""
