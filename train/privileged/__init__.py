"""Learning from what only the lab has: privileged columns, and models that read the screen."""
