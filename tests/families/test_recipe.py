"""Trimming, contacts, held-out clusters, and lists of mutants."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bmjax
from bmjax import architectures, families
from bmjax.architectures import Group
from bmjax.families import alignments, contacts, couplings, mutants, potts, trimming, weighting
from bmjax.tables.formats.reading import Options

import oracle
from oracle import KEY

GAPPY = ">a/11-15 x\nAC-wDE\n>b\nAC--E\n>c\nGC-DE\n>d\n--K-E\n>e/1-5\nACKDW\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text):
        Path("x.a3m").write_text(text)
        return families.read("x.a3m", "protein")

    return run


def random_model(family):
    units = Group("v", sum(family.alignment.categories), categories=family.alignment.categories)
    machine = oracle.randomise(architectures.completion(KEY, units, 0))
    return replace(machine, encoding=family.encoding)


def test_gappy_columns_and_sequences_are_left_out(read):
    family = trimming.trim(alignment := read(GAPPY), None, 0.5)
    assert (family.columns.tolist(), family.sequences.tolist()) == ([0, 1, 3, 4], [0, 1, 2, 4])
    assert [note[-6:] for note in family.notes] == ["1 of 5", "1 of 5"]
    assert trimming.trim(alignment, None, None).notes == ()
    assert trimming.trim(alignment, "e", 0.5).columns.tolist() == [0, 1, 2, 3, 4]
    assert trimming.trim(alignment, "a", 0.5).residues.tolist() == [11, 12, 0, 14, 15]
    for reference, max_gaps, cause in (("z", 0.5, "no row"), (None, 0, "under two columns")):
        with pytest.raises(ValueError, match=cause):
            trimming.trim(alignment, reference, max_gaps)


@pytest.mark.filterwarnings("ignore:.*inserted residues")
def test_a_trimmed_model_reads_the_whole_alignment_also_after_export(read):
    machine = random_model(family := trimming.trim(alignment := read(GAPPY), None, 0.5))
    bmjax.save("m.npz", machine)
    potts.write("m.dat", machine, potts.symbols_of(machine, machine.encoding))
    Path("short.fa").write_text(">a\nACDE\n")
    expected = oracle.energies(machine, family.alignment.rows)
    for loaded in map(bmjax.load, ("m.npz", "m.dat")):
        assert loaded.encoding == machine.encoding
        rows = np.vstack([bmjax.encode(loaded, name) for name in ("x.a3m", "short.fa")])
        energies = bmjax.energy(loaded, rows[[0, 1, 2, 4, 5]])
        np.testing.assert_allclose(energies, expected[[0, 1, 2, 3, 0]], atol=1e-4)
    effects = families.mutation_effects(machine, alignment.rows[0]).reshape(5, 21)
    assert np.isnan(effects).all(axis=1).tolist() == [False, False, True, False, False]


def test_mutants_are_scored_by_the_reference_s_numbers(read):
    machine = random_model(trimming.trim(alignment := read(GAPPY), None, 0.5))
    Path("m.fa").write_text(">a\nACDE\n>b\nGCDE\n>c\nGCDW\n>d\nAC-E\n")
    energies = oracle.energies(machine, bmjax.encode(machine, "m.fa"))
    scored = {"WT": 0, "a11g": 1, "A11G:E15W": 2, "p.[Ala11Gly;Glu15Trp]": 2, "D14-": 3, "C12=": 0}
    unscored = ["W13A", "A10G", "A11*", "A11G,A11C", "A11fs", ""]
    effects = families.mutant_effects(machine, alignment, [*scored, *unscored], "a")
    expected = [*(energies[0] - energies[list(scored.values())]), *[np.nan] * len(unscored)]
    np.testing.assert_allclose(effects, expected, atol=1e-4)
    with pytest.raises(ValueError, match="has C at 12"):
        families.mutant_effects(machine, alignment, ["A12G"])


def test_the_mutants_letters_show_where_a_residue_was_cut_out(read):
    alignment = read(">a/1-6\nACDDE\n>b\nWWWWW\n")
    encoding = trimming.trim(alignment, None, None).encoding

    def columns(names):
        return [list(mutant.symbols) for mutant in mutants.locate(names, alignment, 0, encoding)]

    assert columns(["A1G", "C2G", "K3G", "D4G", "E6G"]) == [[0], [1], [], [2], [4]]
    assert columns(["D3G", "D4G", "D5G"]) == [[], [], []]  # Any of the three may be the cut one.
    with pytest.raises(ValueError, match="not those of a/1-6"):
        columns(["K1G", "K2G"])


@pytest.mark.parametrize(
    "text",
    [
        "A1G\nA1G,C2W\n",
        "# a scan\nmutant\r\nA1G\r\n\r\nA1G C2W\r\n",
        "score;variant;parent\n0,5;A1G;K9R\n1,5;A1G:C2W;K9R\n",
        'A1G,0.5\n"A1G,C2W",1.5\n',
        "mutant,other\nA1G,K9R\nA1G:C2W,K8R\n",
    ],
)
def test_a_list_of_mutants_is_lines_or_a_table_s_column(text, tmp_path):
    (tmp_path / "m.csv").write_text(text)
    assert list(map(mutants.parse, mutants.read(tmp_path / "m.csv", Options()))) == [
        [("A", 1, "G")],
        [("A", 1, "G"), ("C", 2, "W")],
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("A1G,C2W\t1\nA1G,C2K\t2\nA1G,C2D\t2\n", ["A1G,C2W", "A1G,C2K", "A1G,C2D"]),
        ("mutant\nA1G\nA1G,C2W\nM1fs\n", ["A1G", "A1G,C2W", "M1fs"]),
    ],
)
def test_commas_beside_tabs_and_a_frameshift_split_no_mutant(text, names, tmp_path):
    (tmp_path / "m.txt").write_text(text)
    assert mutants.read(tmp_path / "m.txt", Options()) == names


def test_columns_that_were_left_out_do_not_lower_the_precision():
    is_contact = abs(np.subtract.outer(*[np.arange(30)] * 2)) < 7  # 49 pairs are ranked.
    scores = couplings.spread(1.0 * is_contact, np.arange(30), 100)
    distances = np.where(np.pad(is_contact, (0, 70)), 4.0, 20.0)
    assert couplings.precision(scores, distances) == 1


def test_mean_field_scores_are_those_of_the_inverse_covariance():
    random = np.random.default_rng(0)
    alignment = alignments.Alignment(("x",) * 50, random.integers(0, 3, (50, 4)), "-AB")
    weights, uniform = random.random(50), np.eye(3)[list(np.ndindex(3, 3, 3, 3))].reshape(81, 12)
    probs = np.append(0.7 * weights / weights.sum(), np.full(81, 0.3 / 81))
    covariance = np.cov(np.vstack([alignment.rows, uniform]).T, aweights=probs, bias=True)
    blocks = np.linalg.pinv(covariance, 1e-9).reshape(4, 3, 4, 3)  # It has the zero-sum gauge.
    norms = np.sqrt((blocks[:, 1:, :, 1:] ** 2).sum(axis=(1, 3))) * (1 - np.eye(4))
    expected = (norms - np.outer(norms.sum(0), norms.sum(0)) / norms.sum()) * (1 - np.eye(4))
    scores = contacts.mean_field_scores(alignment, weights, 0.3)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_a_pair_gains_an_eighth_of_each_neighbour_s_score(read):
    family = trimming.trim(read(">a\nACDEFGHI\n>b\nWCDEFGHI\n"), None, None)
    machine = random_model(family)
    plain = families.coupling_scores(machine, gaps=True)
    scores = contacts.contact_scores(machine, family, None, pseudocount=None)
    assert scores[1, 6] == pytest.approx(plain[1, 6] + (plain[:3, 5:].sum() - plain[1, 6]) / 8)


def test_no_relative_of_a_held_out_sequence_is_learned():
    random = np.random.default_rng(0)
    symbols = random.integers(1, 5, (40, 30)).repeat(5, axis=0)  # 40 clusters of 5
    symbols[range(200), random.integers(0, 30, 200)] = 0
    alignment, shares = alignments.Alignment(("x",) * 200, symbols, "-ACGU"), []
    weights = families.sequence_weights(alignment, progress=shares.append)
    train, valid = weighting.hold_out_clusters(alignment, weights)
    assert (len(valid), len(train), shares[-1]) == (4, 180, 1)
    assert not set(train // 5) & set(valid // 5)
