"""A modality is a group of features that come and go together, such as one sensor's."""

from collections.abc import Sequence

from ...edge import InputError
from ..logs import columns

OTHER = "other"  # the modality of the features that --modality doesn't name


def modalities(
    features: Sequence[str], given: Sequence[str], streams: Sequence[Sequence[str]] = ()
) -> tuple[str, ...]:
    """Return each feature's modality, from 'NAME=GLOB,...' texts. With none, each stream is one."""
    if not given:
        kept = ([name for name in stream if name in features] for stream in streams)
        named = {name: _stream_name(stream) for stream in kept for name in stream}
        return tuple(named.get(name, OTHER) for name in features)
    found: dict[str, str] = {}
    for modality, _, patterns in (text.partition("=") for text in given):
        for pattern in patterns.split(","):
            if not (fitting := [name for name in features if columns.matches(name, [pattern])]):
                raise InputError(
                    f"--modality {modality}={pattern} matches no feature; check its spelling "
                    "against `affectedge inspect`"
                )
            for name in fitting:
                if found.setdefault(name, modality) != modality:
                    raise InputError(
                        f"--modality puts {name!r} in both {found[name]!r} and {modality!r}; "
                        "narrow one of the patterns"
                    )
    return tuple(found.get(name, OTHER) for name in features)


def _stream_name(stream: Sequence[str]) -> str:
    return "+".join(stream) if len(stream) < 3 else f"{stream[0]} and {len(stream) - 1} more"
