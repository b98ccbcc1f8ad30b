"""This package holds a run's results, and shows them as tables, plots and a page."""
