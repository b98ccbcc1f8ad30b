"""Long experiments: a plan of tasks, run on many cores or machines, that survives being killed."""
