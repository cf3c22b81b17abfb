"""Nanoseconds for a unit update, beside each peer that is installed.

All run one geometric schedule in spin units, and should reach the same mean energy. The JAX
libraries are timed over a whole warm call, and the C++ ones by their own clocks.
"""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .samplers import Measurement, measure

PEERS = {"dwave": "dwave-samplers", "thrml": "THRML", "openjij": "OpenJij"}
DENSE, GSET = [f"dense-{units}" for units in (128, 512, 2048)], ["G1", "G22", "G55", "G11"]
GRAPHS = ["G1", "G11", "G14", "G22", "G55", "G81"]
# A case is a problem, its number of chains and, if it is not sequential, its order.
CASES = [
    *(f"{name}/256" for name in DENSE),
    *(f"{name}/{chains}" for chains in (512, 1024) for name in GRAPHS if name != "G81"),
    *(f"{name}/64" for name in ("lattice-32", *GRAPHS)),
    *(f"{name}-real/64" for name in GSET),
    *(f"{name}{kind}/1" for kind in ("", "-real") for name in GSET),
    *(f"{name}/1" for name in DENSE),
    *("lattice-1000/8", "dense-128/256/random", "dense-16/8"),
]


def compare(cases: list[str], peers: list[str], folder: Path) -> None:
    peers, rows = [peer for peer in peers if find_spec(peer)], {}
    columns = ["Case/chains", "bmjax, ns", "On one core", *(PEERS[peer] for peer in peers)]
    _print_header([*columns, "Ratio", "Core for core"])
    for case in cases:
        rows[case] = row = _measure_case(case, peers)
        ns = {name: measurement.nanoseconds for name, measurement in row.items()}
        times = [f"{ns[name]:.3g}" if name in ns else "" for name in ("bmjax", "one core", *peers)]
        ratios = [
            f"{ns['dwave'] / ns[n]:.3g}" if "dwave" in ns else "" for n in ("bmjax", "one core")
        ]
        _print_row([case, *times, *ratios])
    print("\nEnergy per unit; seconds to set up and compile; peak megabytes:\n")
    _print_header(["Case/chains", "bmjax", *(PEERS[peer] for peer in peers)])
    for case, row in rows.items():
        _print_row([case, *(_details(row.get(name)) for name in ("bmjax", *peers))])
    _plot(rows, peers).savefig(folder / "rates.png", dpi=120)


def _measure_case(case: str, peers: list[str]) -> dict[str, Measurement]:
    name, count, *order = case.split("/")
    chains, cores, options = int(count), os.cpu_count() or 1, {"order": order[0]} if order else {}
    row = {"bmjax": measure("bmjax", name, chains, cores, **options)}
    row["one core"] = measure("bmjax", name, chains, 1, **options)
    dense = name.startswith("dense")
    # THRML takes minutes to build a dense graph. Neither it nor OpenJij has a random order.
    is_standard_case = (
        not order and name != "lattice-1000" and 1 < chains < 512 and "real" not in name
    )
    can_run = {"dwave": True, "thrml": is_standard_case and not dense, "openjij": is_standard_case}
    return row | {p: measure(p, name, chains, cores, **options) for p in peers if can_run[p]}


def _details(measurement: Measurement | None) -> str:
    if measurement is None:
        return ""
    energy = f"{measurement.energy:.4f} ± {measurement.error:.4f}"
    return f"{energy}; {measurement.compiling:.1f}; {measurement.megabytes:.0f}"


def _print_header(columns: list[str]) -> None:
    _print_row(columns)
    print("|---" * len(columns) + "|")


def _print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _plot(rows: dict[str, dict[str, Measurement]], peers: list[str]) -> Figure:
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
