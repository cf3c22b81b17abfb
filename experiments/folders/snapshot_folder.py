"""The machines that a replica keeps on its way, in `snapshots/STEP.npz`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import bmjax


class SnapshotFolder(Mapping[int, bmjax.Machine]):
    """The machines by step. Each is loaded when it is read, since together they may be large."""

    def __init__(self, replica: Path) -> None:
        self.path = replica / "snapshots"

    def file(self, step: int) -> Path:
        return self.path / f"{step}.npz"

    def __getitem__(self, step: int) -> bmjax.Machine:
        if not self.file(step).exists():
            raise KeyError(step)
        return bmjax.load(self.file(step))

    def __iter__(self) -> Iterator[int]:
        steps = {int(path.stem) for path in self.path.glob("*.npz") if path.stem.isdecimal()}
        return iter(sorted(step for step in steps if self.file(step).exists()))

    def __len__(self) -> int:
        return sum(1 for _ in self)
