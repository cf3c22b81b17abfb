"""What a machine puts in a table's unknown cells, and how sure it is.

The work is done on numbers and on values' indices (places). An *answer* is one of the column's
`values`, a blank, or a new number as a float. `spell` makes words of them, for a file.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bmjax.inference.conditionals import Effort
from bmjax.machine import Machine
from bmjax.machine.known import row_clamp
from bmjax.tables.cells.words import UNKNOWN, Words
from bmjax.tables.columns import INTERVAL, Column
from bmjax.tables.encoding import Encoding
from bmjax.tables.imputer import blending
from bmjax.tables.imputer.posterior import bin_probs, posterior
from bmjax.tables.imputer.recipe import Progress

CYCLES = 60  # The default length of a chain.
# Each row gets as many chains as keep rows × their width × chains under `MAX_ENTRIES`.
MIN_CHAINS, MAX_CHAINS, MAX_ENTRIES = 4, 64, 10_000_000
STATES_AT_ONCE = 2**14  # This bounds one batch's memory.


class Filled(NamedTuple):
    """One column's filled cells. `best`, `low`, `high` and `draws` hold answers."""

    rows: np.ndarray
    best: np.ndarray
    probability: np.ndarray  # That of `best`, or for a number that of lying from `low` to `high`.
    low: np.ndarray  # It and `high` are blank unless `best` is a number.
    high: np.ndarray
    draws: np.ndarray  # (cells, draws). One draw of a row's cells is a joint sample of them.


def fill(
    random: np.random.Generator,
    encoding: Encoding,
    machine: Machine | None,
    cells: Sequence[Words],
    effort: Effort = Effort(),  # noqa: B008
    cycles: int | None = None,
    draws: int = 0,
    progress: Progress = lambda share: None,
) -> dict[int, Filled]:
    """Fill the unknown cells of every column that is not an input. The keys are its position."""
    cycles = cycles or CYCLES
    # Draws have a generator of their own, so that asking for them changes no best answer.
    draw_random, parts = random.spawn(1)[0], defaultdict[int, list[Filled]](list)
    for number, column in enumerate(encoding.columns):
        if column.size == 1 and (rows := cells[number].unknown).size:
            parts[number] = [_fill_constant(column, rows, draws)]
    open_rows = np.flatnonzero((encoding.bins(cells) == UNKNOWN).any(axis=1))
    affordable = MAX_ENTRIES // (1 + len(open_rows) * sum(encoding.widths))
    # A Gaussian unit's interval comes from the spread of the chains.
    chains = MAX_CHAINS if encoding.gaussian else int(np.clip(affordable, MIN_CHAINS, MAX_CHAINS))
    step = max(1, STATES_AT_ONCE // max(chains, draws))
    for first in range(0, len(open_rows), step):
        assert machine is not None
        rows = open_rows[first : first + step]
        batch = [words.take_rows(rows) for words in cells]
        known = row_clamp(machine.layout, encoding.rows(batch))
        means, states = posterior(random, machine, known, chains, cycles, effort)
        drawn = states[:, :draws]
        if draws > chains:
            drawn = posterior(draw_random, machine, known, draws, cycles, effort)[1]
        for number, filled in _fill_batch(draw_random, encoding, batch, means, states, drawn):
            parts[number].append(filled._replace(rows=rows[filled.rows]))
        progress((first + len(rows)) / len(open_rows))
    return {n: Filled(*map(np.concatenate, zip(*parts[n], strict=True))) for n in sorted(parts)}


def spell(column: Column, answers: np.ndarray) -> np.ndarray:
    """The answers as words, in the model's spelling."""
    return _map_new_numbers(lambda numbers: column.style.spell(numbers), answers)


def round_as_spelled(column: Column, answers: np.ndarray) -> np.ndarray:
    """The answers, with each new number rounded to the digits that `spell` would write."""
    return _map_new_numbers(lambda numbers: column.style.as_spelled(numbers), answers)


def _map_new_numbers(convert: Callable, answers: np.ndarray) -> np.ndarray:
    answers = answers.astype(object)
    is_new = np.vectorize(lambda answer: isinstance(answer, float), [bool])(answers)
    if is_new.any():  # Only a column of numbers has a style.
        answers[is_new] = convert(answers[is_new].astype(float))
    return answers


def _fill_constant(column: Column, rows: np.ndarray, draws: int) -> Filled:
    """Fill a column of one value, whose probability is by Laplace's rule of succession."""
    probability = np.full(len(rows), (column.counts[0] + 1) / (column.counts[0] + 2))
    value, blank = (np.full(len(rows), word, object) for word in (column.values[0], ""))
    return Filled(rows, value, probability, blank, blank, value[:, None].repeat(draws, axis=1))


def _fill_batch(
    random: np.random.Generator,
    encoding: Encoding,
    cells: list[Words],
    means: np.ndarray,
    states: np.ndarray,
    drawn_states: np.ndarray,
) -> Iterator[tuple[int, Filled]]:
    """From the units' `means` (rows, entries), and states of shape (rows, chains, entries)."""
    probs = dict(zip(encoding.units, bin_probs(encoding, means), strict=True))
    places = encoding.draw_values(drawn_states.reshape(-1, drawn_states.shape[2]), random)
    places = {number: flat.reshape(drawn_states.shape[:2]) for number, flat in places.items()}
    holes = {n: cells[n].unknown for n in encoding.units if not encoding.columns[n].input}
    holes = {n: rows for n, rows in holes.items() if rows.size}
    blended = _blend(random, encoding, cells, holes, probs, places) if encoding.blend else {}
    for number, rows in holes.items():
        column, entry = encoding.columns[number], np.s_[rows, ..., encoding.starts[number]]
        if column.gaussian:
            reach = special.ndtri((1 + INTERVAL) / 2) * states[entry].std(axis=1, ddof=1)
            best, probability = means[entry], np.full(len(rows), INTERVAL)
            low, high = best - reach, best + reach
            yield number, Filled(rows, best, probability, low, high, drawn_states[entry])
            continue
        filled = _fill_from_bins(column, rows, probs[number][rows], places[number][rows])
        if number in blended:
            filled = _with_numbers(column, filled, blended[number], probs[number][rows])
        yield number, filled


def _fill_from_bins(
    column: Column, rows: np.ndarray, probs: np.ndarray, drawn_places: np.ndarray
) -> Filled:
    best, words = column.best(probs), np.array([*column.values, ""], object)
    low = high = np.full(len(best), -1)  # That is the place of the blank.
    probability = column.of_values(probs)[np.arange(len(best)), best]
    if column.kind == "number":
        pairs = zip(column.interval(probs), (low, high, probability), strict=True)
        low, high, probability = (np.where(best < len(column.numbers), *pair) for pair in pairs)
    return Filled(rows, words[best], probability, words[low], words[high], words[drawn_places])


def _blend(
    random: np.random.Generator,
    encoding: Encoding,
    cells: list[Words],
    holes: dict[int, np.ndarray],
    probs: dict[int, np.ndarray],
    drawn_places: dict[int, np.ndarray],
) -> dict[int, Filled]:
    """Floats for each blended column with `holes`. A draw is NaN where the bins drew a word."""
    blend = encoding.blend
    assert blend is not None
    experts = blending.Holes(blend, blending.numbers_of(encoding, blend.columns, cells))
    entries = {n: k for k, n in enumerate(blend.columns[: len(blend.weights)]) if n in holes}
    quantiles = {
        n: experts.quantiles(entry, encoding.columns[n], holes[n], probs[n][holes[n]])
        for n, entry in entries.items()
    }
    draws = np.empty((*experts.numbers.shape, drawn_places[blend.columns[0]].shape[1]))
    for k in range(draws.shape[-1]):
        parts = [
            blending.entries_of(encoding.columns[n], drawn_places[n][:, k]) for n in blend.columns
        ]
        by_bins = np.column_stack(parts)
        draws[..., k] = np.where(np.isnan(by_bins), np.nan, experts.draw(random, by_bins))
    numbers = {}
    for n, entry in entries.items():
        low, high, probability = blending.interval(quantiles[n])
        median = quantiles[n][:, blending.MEDIAN]
        numbers[n] = Filled(holes[n], median, probability, low, high, draws[holes[n], entry])
    return numbers


def _with_numbers(column: Column, by_bins: Filled, numbers: Filled, probs: np.ndarray) -> Filled:
    """The bins say whether a cell is a word such as "<0.5". If not, the blend gives its number."""
    if column.words:
        chance_of_a_number = probs[:, : column.ordered].sum(axis=1)
        numbers = numbers._replace(probability=numbers.probability * chance_of_a_number)
    is_word = by_bins.low == ""
    answers = (np.where(is_word, *pair) for pair in zip(by_bins[:-1], numbers[:-1], strict=True))
    return Filled._make([*answers, np.where(np.isnan(numbers.draws), by_bins.draws, numbers.draws)])
