"""These benchmarks are behind docs/results.md. Run `python -m affectedge.benchmarks.figures`."""
