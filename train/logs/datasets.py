"""This module resolves a LOG argument, which names a file, a folder, a pattern or a data set."""

import glob
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ...edge import InputError
from ..simulation import arena
from .columns import LogOptions, is_path_pattern

log = logging.getLogger(__name__)

SIMULATED = "simulated"
SIMULATED_STATES = "simulated-states"
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SUFFIXES = (".csv", ".tsv", *JSON_LINES, *PARQUET, *WORKBOOKS)
_AGAIN = (
    "Melhart, Liapis and Yannakakis, The Arousal video Game AnnotatIoN (AGAIN) Dataset, IEEE "
    "Transactions on Affective Computing, 2022. MIT licence. Exported by Matt Barthet."
)
_SOLID_HASHES = (
    "b4334f7fb1cde8405e0eb8554f9d2dd840445bcbf29fd2c13726e9ea01f61d5c",
    "e6919f333196cdbf7f679572cff7b60ccbc260db187d6079be354d9de13c5d42",
    "a596ee0caa790b57d011b037f1884c9045d0c873b0862f4eea308ac0d261c019",
    "db07370f3175b03613430dcc6bfc77f3f33bc32eaeb80b0faed600c8b7d2c244",
)


@dataclass(frozen=True)
class DataSet:
    address: str
    files: dict[str, str]  # name -> sha256
    rate: float
    ignore: tuple[str, ...] = ()
    credit: str = ""


DATA_SETS = {
    "again-solid": DataSet(
        "https://raw.githubusercontent.com/Matt-Barthet/Solid-Rally-Gym/"
        "e6f005bbfcd0feed2f9df0ae370c200117fc528d/Assets/Go-Blend/Resources/Datasets/Humans/",
        {f"Solid_NoNorm_250ms_Cluster{i}.csv": digest for i, digest in enumerate(_SOLID_HASHES)},
        rate=4,
        credit=_AGAIN,
    ),
    "again-heist": DataSet(
        "https://raw.githubusercontent.com/Matt-Barthet/Affect-Driven-RL/"
        "4ea6681d19b49c17f771c9356c4709ab35b8acf6/Datasets/",
        {
            "FPS_3000ms_nonorm_with_clusters.csv": (
                "b5d91f0825f69dd751a94eeb4b242be472151aaf11efadeef69bf8b80ab3d886"
            )
        },
        rate=1 / 3,
        ignore=("Time_Index", "Cluster"),  # a row counter, and a summary of the whole session
        credit=_AGAIN,
    ),
}
NAMES = (*DATA_SETS, SIMULATED, SIMULATED_STATES)


def is_named(source: str) -> bool:
    return source in NAMES


def credits(sources: Sequence[str]) -> list[str]:
    return sorted({DATA_SETS[source].credit for source in sources if source in DATA_SETS})


def with_defaults(sources: Sequence[str], options: LogOptions) -> LogOptions:
    """Add what the named data sets need in order to be read."""
    if options.player and is_path_pattern(options.player):
        # The options go into the bundle, and the folders above the first field are this machine's.
        pattern = re.sub(r"^[^{]*[/\\]", "", options.player)
        options = replace(options, player=pattern)
    for data in (DATA_SETS[source] for source in sources if source in DATA_SETS):
        ignore = tuple(dict.fromkeys((*options.ignore, *data.ignore)))
        options = replace(options, rate=options.rate or data.rate, ignore=ignore)
    return options


def fetch(name: str) -> list[Path]:
    """Return a data set's files, checked by hash, and downloaded if the cache lacks them."""
    import pooch

    data = DATA_SETS[name]
    folder = Path(os.environ.get("AFFECTEDGE_DATA") or pooch.os_cache("affectedge")) / name
    pooch.get_logger().setLevel(logging.WARNING)
    for file, digest in data.files.items():
        if not (folder / file).is_file():
            log.info("downloading %s", data.address + file)
        try:
            pooch.retrieve(data.address + file, f"sha256:{digest}", file, folder)
        except (OSError, ValueError) as error:
            cause = "its hash is wrong" if type(error) is ValueError else type(error).__name__
            raise InputError(
                f"{data.address}{file} could not be fetched ({cause}); "
                f"check the network, or put the file in {folder}"
            ) from error
    return [folder / file for file in data.files]


def _on_disk(source: str) -> list[Path]:
    path = Path(source)
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
            and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        ]
    else:  # Windows shells leave patterns to the program
        found = [Path(name) for name in glob.glob(source)]  # noqa: PTH207
    if files := sorted(file for file in found if file.is_file()):
        return files
    raise InputError(
        f"no log was found at {source!r}; name CSV, JSON Lines, Parquet or xlsx files, a folder, "
        f"or one of {', '.join(NAMES)}"
    )


@contextmanager
def locate(sources: Sequence[str]) -> Iterator[list[Path]]:
    """Yield the files that `sources` name, each once."""
    if not sources:
        raise InputError("no log is named; give LOG on the command line, or `logs` in --config")
    with tempfile.TemporaryDirectory() as scratch:
        paths: list[Path] = []
        for source in sources:
            if source == SIMULATED:
                paths.append(arena.write_playtest(Path(scratch) / "simulated.csv"))
            elif source == SIMULATED_STATES:
                from ..simulation.sensors import write_playtest  # it needs SciPy

                paths += write_playtest(Path(scratch))
            else:
                paths += fetch(source) if source in DATA_SETS else _on_disk(source)
        yield list({path.resolve(): path for path in paths}.values())
