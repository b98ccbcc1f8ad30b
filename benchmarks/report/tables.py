"""Both the terminal and the report show these tables. The first row of each is its header."""

from ...edge import Network
from ..text import TextTable, number
from .results import Results

MODEL_NAMES = {
    "pruned": "pruned network",
    "dense": "dense network",
    "ridge": "ridge baseline",
    "clock": "clock baseline",
}
_TEACHING = {"untaught": "dense, no teacher", "teacher": "teacher (lab only)"}


def accuracy(results: Results, networks: dict[str, Network]) -> TextTable:
    table = [["model", "test CCC", "95% interval", "shape", "weights"]]
    for name, title in ({"int8": "int8 network"} | MODEL_NAMES | _TEACHING).items():
        if found := results.accuracy.get(name):
            interval = "{:.3f} to {:.3f}".format(*found.interval) if found.interval else "-"
            network = networks.get(name)
            size = [network.shape, f"{network.weights:,}"] if network else ["-", "-"]
            table.append([title, f"{found.ccc:.3f}", interval, *size])
    return table


def teaching(results: Results) -> list[str]:
    """Return a paragraph on what came of the teacher, or none if there was no teacher."""
    if not results.alphas:
        return []
    text = ""
    if taught := ", ".join(f"{name} (alpha {a:g})" for name, a in results.alphas.items() if a):
        text += f"A teacher with the privileged columns taught {taught}. "
    if untaught := ", ".join(name for name, alpha in results.alphas.items() if not alpha):
        text += f"The model of {untaught} learnt from the labels alone (alpha 0). "
    return [f"{text}The bundle reads no privileged column."]


def against_dense(results: Results) -> TextTable:
    table = [["float32", "kB", "dense kB", "smaller", "p50 us", "dense p50 us", "faster"]]
    for row, dense in zip(results.float32_rows, results.dense_rows, strict=True):
        sizes = (number(found.bytes, 1, per=1000) for found in (row, dense))
        times = (number(found.latency_p50_us, 2) for found in (row, dense))
        faster = number(dense.latency_p50_us, 1, per=row.latency_p50_us or 1)
        smaller = number(dense.bytes, 1, per=row.bytes or 1)
        table.append([row.backend, *sizes, f"{smaller}x", *times, f"{faster}x"])
    return table
