"""This package reads logs, cuts them into windows, and trains and prunes Networks on them."""
