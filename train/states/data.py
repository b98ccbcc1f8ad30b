"""This module turns observations into labelled windows, split into test players and folds."""

import difflib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...edge import Bools, Floats, Framing, InputError, Ints, Manifest, Samples, Windows
from ...edge.framing import frame_session, tick_number
from ..data.dataset import fingerprint, framing_text
from ..data.leaks import unusable
from ..data.modalities import modalities
from ..data.splits import MIN_PLAYERS, stratified_folds
from ..data.windows import fit_framing
from ..findings import Agreement
from ..logs import columns
from ..logs.cells import observation
from ..logs.sessions import Log, Session, listed
from ..simulation.arena import any_simulated
from . import options
from .observations import StateSeries, Words, merge_observers, subsample

log = logging.getLogger(__name__)

MAX_STATES = 32
_NO_STATE = ("0", "none")


@dataclass(frozen=True, eq=False)
class StateData:
    framing: Framing
    states: tuple[str, ...]
    development: Samples  # labels are [n, states]
    folds: Ints  # [len(development)]
    test: Samples
    unlabelled: Samples  # every window of the development players; their labels are all 0
    starts: Ints  # [sessions], each one's first row in the development windows' ticks
    left_out: dict[str, str]  # columns
    passed_over: dict[str, str]  # states
    agreement: Agreement | None
    scaled_by_session: bool

    @property
    def parts(self) -> dict[str, Samples]:
        return {"development": self.development, "test": self.test}

    @property
    def manifest(self) -> Manifest:
        simulated = any_simulated((*self.development.names, *self.test.names))
        scaled = self.scaled_by_session
        return Manifest(self.framing, self.states, {}, simulated, scaled, task="states")

    def fingerprint(self) -> str:
        return fingerprint(f"({framing_text(self.framing)}, {self.states!r})", self.parts.values())


def prepare(
    source: Log,
    seed: int = 0,
    events: Sequence[str] = (),
    window: float = options.WINDOW_SECONDS,
    modality: Sequence[str] = (),
    states: Sequence[str] = (),
    folds: int = 5,
    by_row: bool = False,
    test_fold: int = 0,
) -> StateData:
    """Hold out a fifth of the players, then frame. `test_fold` says which fifth."""
    noted, agreement = merge_observers(source.sessions, by_row)
    everyone = zip(source.sessions, noted, strict=True)
    if empty := [(s.player, s.name) for s, n in everyone if not len(n.times)]:
        log.warning("left out %d session(s) with no observation: %s", len(empty), listed(empty))
    pairs = [(s, n) for s, n in zip(source.sessions, subsample(noted), strict=True) if len(n.times)]
    label = source.roles["label"]
    if not pairs:
        raise InputError(f"no observation is left in {label!r}; check --label")
    words = np.concatenate([n.states for _, n in pairs])
    names, players = np.unique([s.player for s, n in pairs for _ in n.times], return_inverse=True)
    codes = _codes(words, label, states)
    passed_over = _too_rare({name: words == code for name, code in codes.items()}, players, label)
    codes = {name: code for name, code in codes.items() if name not in passed_over}

    present = words[:, None] == list(codes.values())
    dealt = stratified_folds(present, players, 5, np.random.default_rng([seed, 3]))
    held_out = set(names[players[dealt == test_fold]].tolist())
    parts = [[(s, n) for s, n in pairs if (s.player in held_out) == t] for t in (False, True)]

    left_out = unusable(source, [s for s, _ in parts[0]])
    for name in _label_copies(source.features, parts[0]):
        if not columns.matches(name, source.keep):
            left_out[name] = "a copy of the label"
    kept = [index for index, name in enumerate(source.features) if name not in left_out]
    if not kept:
        raise InputError(f"no feature is left to learn from ({left_out}); log more game values")
    if left_out:
        parts = [[(replace(s, rows=s.rows[:, kept]), n) for s, n in part] for part in parts]
    features = [source.features[index] for index in kept]
    framing = fit_framing(features, [s for s, _ in parts[0]], (*events, *source.events), window)
    framing = replace(framing, modalities=modalities(features, modality, source.streams))

    development, unlabelled, starts = _samples(parts[0], framing, list(codes.values()))
    test, _, _ = _samples(parts[1], framing, list(codes.values()))
    if early := len(words) - len(development) - len(test):
        log.info("left out %d observation(s) with no full window of %g s before", early, window)
    rng = np.random.default_rng([seed, 4])
    count = min(folds, len(development.names))
    dealt = stratified_folds(development.labels, development.players, count, rng)

    usable = _can_be_scored(development.labels, dealt, test.labels)
    for name in np.array(list(codes))[~usable].tolist():
        passed_over[name] = "too few players have it after a full window"
    if not usable.any():
        raise _no_state(label, passed_over)
    development, test, unlabelled = (
        replace(part, labels=part.labels[:, usable]) for part in (development, test, unlabelled)
    )
    return StateData(
        framing,
        tuple(name for name in codes if name not in passed_over),
        development,
        dealt,
        test,
        unlabelled,
        starts,
        source.left_out | left_out,
        passed_over,
        agreement,
        source.scaled_by_session,
    )


def _codes(words: Words, label: str, wanted: Sequence[str]) -> dict[str, str]:
    """Map each state's name to its word in the label. A label of 0 and 1 is one state."""
    found = np.unique(words).tolist()
    if len(found) > MAX_STATES and not wanted:
        raise InputError(
            f"{label!r} has {len(found):,} different values and the limit is {MAX_STATES} states; "
            "name those to detect with --states, or for a continuous trace drop --task states"
        )
    output = columns.output_name(label)
    if set(found) <= {"0", "1"} and not wanted:
        return {output: "1"}
    several = len([word for word in found if word.isdigit()]) > 2  # then 0 is a code like any other
    states = [word for word in found if word not in _NO_STATE or (several and word == "0")]
    chosen = list(map(observation, wanted)) or states
    for word in set(chosen).difference(found):
        close = difflib.get_close_matches(word, found, n=1) or found[:MAX_STATES]
        raise InputError(f"--states names {word!r}, which {label!r} never is; choose from {close}")
    return {f"{output}_{word}" if word.isdigit() else word: word for word in chosen}


def _too_rare(present: dict[str, Bools], players: Ints, label: str) -> dict[str, str]:
    found = {}
    for name, rows in present.items():
        for side, how in ((~rows, "ever lack"), (rows, "have")):
            if (count := len(np.unique(players[side]))) < MIN_PLAYERS:
                found[name] = f"{count} player(s) {how} it, and evaluating takes {MIN_PLAYERS}"
    if len(found) == len(present):
        raise _no_state(label, found)
    return found


def _no_state(label: str, passed_over: dict[str, str]) -> InputError:
    reasons = "".join(f"; {name}: {why}" for name, why in passed_over.items())
    fix = "add logs, or check --player"
    return InputError(f"too few players for any state of {label!r}{reasons}; {fix}")


def _can_be_scored(development: Floats, folds: Ints, test: Floats) -> Bools:
    """Return [states]: whether two folds, and the test players, each have both answers."""

    def mixed(labels: Floats) -> Bools:
        return np.asarray(np.ptp(labels, axis=0) > 0)

    in_folds = np.sum([mixed(development[folds == fold]) for fold in np.unique(folds)], axis=0)
    return np.asarray((in_folds >= 2) & mixed(test))


def _label_copies(
    features: Sequence[str], training: Sequence[tuple[Session, StateSeries]]
) -> list[str]:
    """Find the features with one value for each state: the label again, as a code or a flag."""
    rows = np.vstack(
        [s.rows[np.searchsorted(s.times, n.times).clip(0, len(s.times) - 1)] for s, n in training]
    )
    words = np.concatenate([noted.states for _, noted in training])
    found = []
    for name, column in zip(features, rows.T, strict=True):
        known = np.isfinite(column)
        pairs = set(zip(words[known].tolist(), column[known].tolist(), strict=True))
        if known.sum() >= 20 and len(pairs) == len(dict(pairs)) and np.ptp(column[known]):
            found.append(name)
    return found


def _samples(
    part: Sequence[tuple[Session, StateSeries]], framing: Framing, codes: Sequence[str]
) -> tuple[Samples, Samples, Ints]:
    """Return the window just before each observation, all the windows, and where sessions start."""
    names: dict[str, int] = {}
    every, observed, starts, count = [], [], [0], 0
    for index, (session, noted) in enumerate(part):
        windows, numbers = frame_session(framing, session.times, session.rows)
        wanted = tick_number(noted.times - session.times[0], framing.tick_seconds) - 1
        if (full := np.isin(wanted, numbers)).any():
            player = names.setdefault(session.player, len(names))
            ids = np.full(len(numbers), player), np.full(len(numbers), index)
            seconds = numbers * framing.tick_seconds
            every.append((windows.ticks, windows.ends + starts[-1], *ids, seconds))
            observed.append((count + np.searchsorted(numbers, wanted[full]), noted.states[full]))
            count += len(numbers)
        starts.append(starts[-1] + (len(windows.ticks) if full.any() else 0))
    if not every:
        raise InputError(
            f"no observation of {part[0][0].player!r} and the others in that split has "
            f"{framing.window_ticks * framing.tick_seconds:g} s of log before it; "
            "check --time, --rate and --window"
        )
    ticks, ends, players, sessions, seconds = map(np.concatenate, zip(*every, strict=True))
    rows, words = map(np.concatenate, zip(*observed, strict=True))
    labels = np.zeros((count, len(codes)), np.float32)
    windows = Windows(ticks, ends, framing.window_ticks)
    unlabelled = Samples(windows, labels, players, sessions, seconds, tuple(names))
    present = (words[:, None] == codes).astype(np.float32)
    return replace(unlabelled.take(rows), labels=present), unlabelled, np.array(starts[:-1])
