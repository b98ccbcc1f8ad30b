"""The benchmarks behind docs/results.md. `python -m affectedge.benchmarks.figures` runs them."""
