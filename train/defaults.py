"""Defaults and limits that the command line can read without importing torch."""

WINDOW_SECONDS = 3.0
LABEL_DELAY_SECONDS = 1.0
HIDDEN = (256,)
DEEP = (768, 512, 384, 192)  # the pruning paper's other network
PRUNERS = ("none", "cp-g", "cp-l", "np-in", "cp-vr", "bp-vr", "np-vr")
PRUNER = "np-vr"
VARIANCE_WEIGHT = 1.0
SCORE_FORMS = {"squares": 2, "absolute": 1}  # the power that each takes
SCORE_FORM = "squares"
CCC_DROP = 0.005
CALIBRATION_WINDOWS = 2048

MAX_LAYERS = 16
MAX_UNITS = 4096
MAX_WEIGHTS = 10_000_000
