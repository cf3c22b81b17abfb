"""The names of the files that a command writes, checked before any work."""

from collections.abc import Iterable
from pathlib import Path


def check(
    outputs: Iterable[str | None], inputs: Iterable[str | None], advice: str = "choose another name"
) -> None:
    """Refuse an output that has no folder, or that would replace an input or another output."""
    taken = list(filter(None, inputs))
    for output in (output for output in outputs if output is not None):
        target = Path(output).resolve()
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {output}: its folder does not exist")
        if target.is_dir():
            raise ValueError(f"cannot write {output}: it is a folder")
        for other in taken:
            twins = target.exists() and Path(other).exists() and target.samefile(other)
            if twins or target == Path(other).resolve():
                raise ValueError(f"writing {output} would overwrite {other}: {advice}")
        taken.append(output)


def numbered(output: str, count: int) -> list[str]:
    """filled-1.csv, filled-2.csv and so on, for filled.csv."""
    path = Path(output)
    ending = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :])
    stem = path.name.removesuffix(ending)
    return [str(path.with_name(f"{stem}-{k}{ending}")) for k in range(1, count + 1)]
