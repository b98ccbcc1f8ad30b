"""A sweep runs a plan of tasks on many cores or machines, and resumes after being killed."""
