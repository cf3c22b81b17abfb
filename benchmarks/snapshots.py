"""What twenty snapshots add to a run of `bmjax train`, and what measuring them adds.

The three commands take turns, in new processes. A first round fills the compilation cache.
"""

import argparse
import subprocess
import sys
import tempfile
import time

import numpy as np

RUNS = {"bmjax train": [], "experiment=digits": ["experiment=digits"]}
OPTIONS = "tracking.snapshots=null", "tracking.snapshots=20", "tracking.course=true"


def wall_seconds(overrides: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "bmjax.experiments", "train", "tracking=offline"]
        began = time.monotonic()
        subprocess.run(
            [*command, *overrides, f"hydra.run.dir={folder}"], check=True, capture_output=True
        )
        return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    print("| Run | Seconds | " + " | ".join(OPTIONS[1:]) + " |\n|---|---|---|---|")
    for name, overrides in RUNS.items():
        times = [[wall_seconds([*overrides, key]) for key in OPTIONS] for _ in range(1 + rounds)]
        plain, *others = np.median(times[1:], axis=0)
        cells = " | ".join(f"{seconds / plain - 1:+.1%}" for seconds in others)
        print(f"| {name} | {plain:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
