"""The command line reads these defaults and limits without importing torch."""

WINDOW_SECONDS = 3.0
LABEL_DELAY_SECONDS = 1.0
HIDDEN = (256,)
PIXEL_HIDDEN = (96,)  # the dense layer after the convolutions
DEEP = (768, 512, 384, 192)  # the pruning paper's other network
PRUNERS = ("none", "cp-g", "cp-l", "np-in", "cp-vr", "bp-vr", "np-vr")
PRUNER = "np-vr"
VARIANCE_WEIGHT = 1.0
SCORE_FORMS = {"squares": 2, "absolute": 1}  # the power that each takes
SCORE_FORM = "squares"
CCC_DROP = 0.005
CALIBRATION_WINDOWS = 2048
VALIDATION_WINDOWS = 32_768  # at most this many are scored, and saved in a run

# These are the choices for a detector of states, each with its name in reports.
CLASSIFIERS = {
    "svm": "SVM",
    "forest": "random forest",
    "bayes": "naive Bayes",
    "logistic": "logistic regression",
    "mlp": "MLP",
    "discriminator": "discriminator",
}
FUSIONS = {"early1": "Early Fusion 1", "early2": "Early Fusion 2", "late": "Late Fusion"}
SELECTIONS = {"forward": "forward", "chi2": "chi-squared"}
BALANCES = {
    "smote": "SMOTE",
    "none": "none",
    "clone": "cloning",
    "acgan": "AC-GAN",
    "acgan-w": "AC-GAN-W",
}

MAX_LAYERS = 16
MAX_UNITS = 4096
MAX_WEIGHTS = 10_000_000
