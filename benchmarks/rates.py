"""Nanoseconds for a unit update, beside each peer that is installed.

All run one geometric schedule in spin units, and should reach the same mean energy. The JAX
libraries are timed over a whole warm call, and the C++ ones by their own clocks.
"""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .samplers import Measured, measured

PEERS = {"dwave": "dwave-samplers", "thrml": "THRML", "openjij": "OpenJij"}
# A case, its chains and, if it is not sequential, its order.
DENSE, GSET = [f"dense-{units}" for units in (128, 512, 2048)], ["G1", "G22", "G55", "G11"]
GRAPHS = ["G1", "G11", "G14", "G22", "G55", "G81"]
CASES = [
    *(f"{name}/256" for name in DENSE),
    *(f"{name}/64" for name in ("lattice-32", *GRAPHS)),
    *(f"{name}-real/64" for name in GSET),
    *(f"{name}{kind}/1" for kind in ("", "-real") for name in GSET),
    *(f"{name}/1" for name in DENSE),
    *("lattice-1000/8", "dense-128/256/random", "dense-16/8"),
]


def compare(cases: list[str], peers: list[str], folder: Path) -> None:
    peers, rows = [peer for peer in peers if find_spec(peer)], {}
    columns = ["Case/chains", "bmjax, ns", "On one core", *(PEERS[peer] for peer in peers)]
    _table([*columns, "Ratio", "Core for core"])
    for case in cases:
        rows[case] = row = _row(case, peers)
        ns = {name: found.nanoseconds for name, found in row.items()}
        times = [f"{ns[name]:.3g}" if name in ns else "" for name in ("bmjax", "one core", *peers)]
        ratios = [
            f"{ns['dwave'] / ns[n]:.3g}" if "dwave" in ns else "" for n in ("bmjax", "one core")
        ]
        _line([case, *times, *ratios])
    print("\nEnergy per unit; seconds to set up and compile; peak megabytes:\n")
    _table(["Case/chains", "bmjax", *(PEERS[peer] for peer in peers)])
    for case, row in rows.items():
        _line([case, *(_details(row.get(name)) for name in ("bmjax", *peers))])
    _plot(rows, peers).savefig(folder / "rates.png", dpi=120)


def _row(case: str, peers: list[str]) -> dict[str, Measured]:
    name, count, *order = case.split("/")
    chains, cores, options = int(count), os.cpu_count() or 1, {"order": order[0]} if order else {}
    row = {"bmjax": measured("bmjax", name, chains, cores, **options)}
    row["one core"] = measured("bmjax", name, chains, 1, **options)
    dense = name.startswith("dense")
    # THRML takes minutes to build a dense graph. Neither it nor OpenJij has a random order.
    usual = not order and name != "lattice-1000" and chains > 1 and "real" not in name
    able = {"dwave": True, "thrml": usual and not dense, "openjij": usual}
    return row | {p: measured(p, name, chains, cores, **options) for p in peers if able[p]}


def _details(found: Measured | None) -> str:
    if found is None:
        return ""
    return f"{found.energy:.4f} ± {found.error:.4f}; {found.compiling:.1f}; {found.megabytes:.0f}"


def _table(columns: list[str]) -> None:
    _line(columns)
    print("|---" * len(columns) + "|")


def _line(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _plot(rows: dict[str, dict[str, Measured]], peers: list[str]) -> Figure:
    figure = Figure((7, 1.2 + 0.28 * len(rows)), layout="constrained")
    axes, names = figure.subplots(), {"bmjax": "bmjax", "one core": "bmjax, one core"} | PEERS
    for name, marker in zip(("bmjax", "one core", *peers), "o.s^D", strict=False):
        rates = [1e9 / row[name].nanoseconds if name in row else np.nan for row in rows.values()]
        axes.plot(rates, list(rows), marker, label=names[name])
    axes.set(xscale="log", xlabel="unit updates per second", ylabel="case / chains")
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False, columnspacing=0.6)
    return figure
