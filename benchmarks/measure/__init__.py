"""This package measures a bundle on a target, and holds it to budgets."""
