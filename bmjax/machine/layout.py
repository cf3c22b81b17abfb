"""The static part of a machine: its groups of units, and which of them are linked."""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bmjax import checks
from bmjax.machine.terms import TERMS, TermShape
from bmjax.machine.units import Concatenated, Conditional
from bmjax.machine.units.binary import Binary
from bmjax.machine.units.categorical import Categorical, Sizes, UnitTable, unit_table
from bmjax.machine.units.gaussian import Gaussian

ROLES = ("input", "visible", "hidden")
KINDS = ("discrete", "gaussian")
# The search for groups to sum out keeps this many candidates. Ordinary architectures need a few.
MAX_CANDIDATES = 64


@dataclass(frozen=True)
class Group:
    """`size` entries of a state, with one role: "input", "visible" (outputs too) or "hidden".

    Attributes:
        categories: Splits the entries into units. K entries are a categorical unit with K values,
            one-hot, and 1 entry is a binary unit. By default all are binary.
        codes: Splits binary units likewise, into runs that are usually one-hot. That changes no
            probability: sequential cycles add a move of the active unit within each run.
        kind: "discrete", or "gaussian" for real-valued units, which cannot be hidden. Their
            precisions are `params.weights["NAME.precision"]`.
        location: The centre of each Gaussian unit. Its parameters and its energy are those of
            (x - location) / scale. States, rows and likelihoods are of x itself.
        scale: The divisor in that formula. If neither is given, `fit` takes both from the
            data for an untrained group.
    """

    name: str
    size: int
    role: str = "visible"
    categories: Sizes = ()
    codes: Sizes = ()
    kind: str = "discrete"
    location: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        """Check the fields, and give each one form, so that equal groups share their programs."""
        if not self.name.isidentifier():
            raise ValueError(f"a group's name must be one word, got {self.name!r}")
        if self.role not in ROLES:
            raise ValueError(f"a group's role must be one of {ROLES}, got {self.role!r}")
        object.__setattr__(self, "size", checks.count(self.size, f"the size of {self.name!r}", 0))
        for field in ("categories", "codes"):
            widths = tuple(getattr(self, field))
            # A Potts lattice has too many units to check one by one, unless some may be wrong.
            if set(map(type, widths)) - {int} or min(widths, default=1) < 1:
                widths = tuple(checks.count(width, field) for width in widths)
            if widths and sum(widths) != self.size:
                raise ValueError(
                    f"the {field} of {self.name!r} must add up to its size, {self.size}"
                )
            object.__setattr__(self, field, widths if max(widths, default=1) > 1 else ())
        if self.categories and self.codes:
            raise ValueError(f"{self.name!r} cannot have both categories and codes")
        if self.kind not in KINDS:
            raise ValueError(
                f"a group's kind must be one of {KINDS}, got {self.kind!r}; discrete units are"
                " binary, unless `categories` is given"
            )
        if self.kind == "gaussian" and (self.role == "hidden" or self.categories or self.codes):
            raise ValueError(f"{self.name!r} is Gaussian: it cannot be hidden, categories or codes")
        self._normalize_scale()

    def _normalize_scale(self) -> None:
        """Give `location` and `scale` one number for each unit, or leave both empty."""
        location = checks.precise(self.location, "location")
        scale = checks.precise(self.scale, "scale")
        if location.size or scale.size:
            if self.kind != "gaussian" or {location.size, scale.size} - {0, 1, self.size}:
                raise ValueError("location and scale need one number for each Gaussian unit")
            if (scale <= 0).any():
                raise ValueError(f"the scale of {self.name!r} must be above 0")
            location = np.resize(location if location.size else 0.0, self.size)
            scale = np.resize(scale if scale.size else 1.0, self.size)
        object.__setattr__(self, "location", tuple(location.tolist()))
        object.__setattr__(self, "scale", tuple(scale.tolist()))

    @property
    def widths(self) -> Sizes:
        """How many entries of a state each unit takes."""
        return self.categories or (1,) * self.size

    @property
    def unit_table(self) -> UnitTable:
        return unit_table(self.widths)

    @property
    def conditional(self) -> Conditional:
        if self.kind == "gaussian" and self.role != "input":  # An input is always clamped.
            return Gaussian(self.size)
        return Categorical(self.categories) if self.categories else Binary(self.size)


class Link(NamedTuple):
    """A block of weights between two groups, or within one."""

    first: str
    second: str

    @property
    def name(self) -> str:
        return f"{self.first}:{self.second}"

    @property
    def internal(self) -> bool:
        return self.first == self.second


@dataclass(frozen=True)
class Layout:
    """Which groups there are and which are linked. It is static: programs compile for it."""

    groups: tuple[Group, ...]
    links: tuple[Link, ...]
    terms: TermShape | None = None  # Those of any order, if the machine has some.

    def __post_init__(self) -> None:
        roles = {group.name: group.role for group in self.groups}
        if len(roles) != len(self.groups):
            raise ValueError("two groups have the same name")
        if list(roles.values()) != sorted(roles.values(), key=ROLES.index):
            raise ValueError("groups must be ordered: inputs, visible, hidden")
        if not self.count("visible"):
            raise ValueError("a machine needs at least one visible or output unit")
        if len({frozenset(link) for link in self.links}) != len(self.links):
            raise ValueError("two groups are linked twice")
        for link in self.links:
            if not set(link) <= set(roles):
                raise ValueError(f"the link {link.name} names a group that does not exist")
            if roles[link.first] == roles[link.second] == "input":
                raise ValueError(f"inputs cannot be linked to each other, as in {link.name}")
        if self.terms and any(group.kind != "discrete" or group.codes for group in self.groups):
            raise ValueError("terms beyond pairs need binary or categorical units, with no codes")

    def count(self, *roles: str) -> int:
        return sum(group.size for group in self.groups if group.role in roles)

    def names(self, *roles: str) -> tuple[str, ...]:
        return tuple(group.name for group in self.groups if group.role in roles)

    def discrete_names(self, *roles: str) -> tuple[str, ...]:
        return tuple(name for name in self.names(*roles) if self.group(name).kind == "discrete")

    @property
    def state_size(self) -> int:
        return self.count(*ROLES)

    @property
    def observed(self) -> int:
        """The width of a data row: inputs, then visible units."""
        return self.count("input", "visible")

    @property
    def widths(self) -> Sizes:
        return sum((group.widths for group in self.groups), ())

    @property
    def unit_table(self) -> UnitTable:
        return unit_table(self.widths)

    def conditional(self, names: tuple[str, ...] | None = None) -> Conditional:
        """The conditional distribution of these groups, or of all, in the order of a state."""
        parts = tuple(g.conditional for g in self.groups if names is None or g.name in names)
        if all(isinstance(part, Binary) for part in parts):
            return Binary(sum(part.size for part in parts))
        return Concatenated(parts)

    @property
    def continuous(self) -> tuple[str, ...]:
        """The names of the groups that are drawn as real values, which cannot be enumerated."""
        return tuple(g.name for g in self.groups if g.kind != "discrete" and g.role != "input")

    @property
    def is_discrete(self) -> bool:
        return all(group.kind == "discrete" for group in self.groups)

    @property
    def is_real(self) -> np.ndarray:
        """For each entry of a state, whether it is real: a continuous unit, or such an input."""
        return self.within([group.name for group in self.groups if group.kind != "discrete"])

    def within(self, names: Container[str]) -> np.ndarray:
        """For each entry of a state, whether it is in one of these groups."""
        return np.repeat([g.name in names for g in self.groups], list(self.sizes.values()))

    @property
    def self_weights(self) -> dict[str, str]:
        """For each `continuous` group, the name of its `Continuous.self_weights` in the weights."""
        return {name: f"{name}.{Gaussian.self_weights_name}" for name in self.continuous}

    @property
    def constrained(self) -> tuple[str, ...]:
        """The weights that decide whether Z is finite: those of continuous units alone."""
        links = (link.name for link in self.links if set(link) <= set(self.continuous))
        return (*self.self_weights.values(), *links)

    @property
    def has_scales(self) -> bool:
        return any(group.scale for group in self.groups)

    def without_scales(self) -> "Layout":
        if not self.has_scales:
            return self
        groups = tuple(replace(group, location=(), scale=()) for group in self.groups)
        return Layout(groups, self.links)

    def require_discrete(self, function: str) -> None:
        if not self.is_discrete:
            raise ValueError(
                f"{function} is for discrete units, and this machine has Gaussian ones"
            )

    def require_pairs(self, function: str) -> None:
        if self.terms:
            raise ValueError(f"{function} is for pairs alone, and this machine has further terms")

    @property
    def coupling_names(self) -> list[str]:
        """The keys of the weights that couple units: the links' and the terms'."""
        return [link.name for link in self.links] + [TERMS] * bool(self.terms)

    def group(self, name: str) -> Group:
        return next(group for group in self.groups if group.name == name)

    @property
    def sizes(self) -> dict[str, int]:
        return {group.name: group.size for group in self.groups}

    @property
    def slices(self) -> dict[str, slice]:
        """Where each group stands in a flat state."""
        ends = accumulate(group.size for group in self.groups)
        return {g.name: slice(end - g.size, end) for g, end in zip(self.groups, ends, strict=True)}

    def linked(self, first: str, second: str) -> bool:
        """Whether a link joins these groups, or a term may."""
        if self.terms and {first, second} <= set(self.terms.groups):
            return True
        return (first, second) in self.links or (second, first) in self.links

    def independent(self, names: tuple[str, ...]) -> bool:
        """Whether no link joins any two units of these groups."""
        return not any(self.linked(first, second) for first in names for second in names)


def heaviest_independent_set(layout: Layout, sizes: dict[str, float]) -> tuple[str, ...]:
    """The groups with no link among them whose `sizes` add up to the most.

    This is the maximum-weight independent set, by dynamic programming over the groups in order.
    Among candidates that exclude the same later groups, only the heaviest can win, so a stack of
    layers needs two at a time. A tangle that needs over `MAX_CANDIDATES` may get a lighter set.
    """
    names = [name for name, size in sizes.items() if size and layout.independent((name,))]
    # For each set of later groups that is excluded: the best total size, and its groups.
    best: dict[frozenset[str], tuple[float, tuple[str, ...]]] = {frozenset(): (0, ())}
    for index, name in enumerate(names):
        neighbours = {other for other in names[index:] if layout.linked(name, other)}
        without_group = [(excluded - {name}, candidate) for excluded, candidate in best.items()]
        with_group = [
            (excluded | neighbours, (total + sizes[name], (*members, name)))
            for excluded, (total, members) in best.items()
            if name not in excluded
        ]
        best = {}
        for excluded, candidate in sorted(without_group + with_group, key=lambda pair: -pair[1][0]):
            if len(best) < MAX_CANDIDATES:
                best.setdefault(excluded, candidate)
    return best[frozenset()][1]
