"""This package is `sweep --protocol privileged`, the experiment on privileged information."""
