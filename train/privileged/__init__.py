"""Learning from what only the lab has: privileged columns, and models that read the screen."""

PIXEL_UNITS = 96  # in the paper's dense layer after the convolutions
