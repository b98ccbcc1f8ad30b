"""These limits bound what is read and windowed. Each is checked before the memory is taken."""

from ...edge import InputError

MAX_COLUMNS = 16_384
MAX_FEATURES = 2048
MAX_INPUTS = 32_768  # window ticks x features; the C code keeps this many floats on the stack
MAX_ROWS = 50_000_000  # and as many ticks, so as many windows
MAX_VALUES = 1_000_000_000  # rows x features, and ticks x features: 4 GB of each
MAX_WORKBOOK_CELLS = 20_000_000  # a workbook is read whole, at about 100 bytes a cell


def check_size(count: int, what: str, features: int, fix: str) -> None:
    if count > MAX_ROWS:
        raise InputError(f"there are more {what} than the limit of {MAX_ROWS:,}; {fix}")
    if count * features > MAX_VALUES:
        raise InputError(
            f"{count:,} {what} of {features:,} features are more than the limit of "
            f"{MAX_VALUES:,} values; {fix}, or leave columns out with --ignore"
        )


def check_rows(count: int, features: int = 1) -> None:
    check_size(count, "rows", features, "log less often, or use fewer sessions")


def check_features(count: int, subject: str) -> None:
    """Refuse too many features. `subject` opens the message, as "the files have" does."""
    if count > MAX_FEATURES:
        fix = "leave some out with --ignore"
        raise InputError(f"{subject} {count} features and the limit is {MAX_FEATURES}; {fix}")
