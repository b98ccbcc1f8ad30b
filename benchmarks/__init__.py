"""This package measures latency and memory, runs sweeps, and writes the reports."""
