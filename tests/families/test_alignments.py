"""Alignments and structures, as people have them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from Bio.PDB import MMCIFIO, PDBParser
from hypothesis import given
from hypothesis import strategies as st

from bmjax import families
from bmjax.families import alignments, formats, structures

CLEAN = ">one\nACDEFG-H\n>two\nACDQFG-H\n>three\nAC-EF-KH\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, name="family.txt", **options):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        assert formats.is_alignment(name)
        return families.read(name, **options)

    return run


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (
            ">one\nACDE\nFG-H\n>two\nACDQ\nFG.H\n\n>three\nAC-E\nFXKH",
            "unknown symbols as gaps: X (1)",
        ),
        (">one\nAC..DEFG-H\n>two\nACwyDQFG-H\n>three\nAC.a-EF-KH\n", "left out 3 inserted"),
        ("#A3M#\n>one\nACDEFG-H\n>two\nACwyDQFG-H\n>three\nAC-EF-KHa\n", "left out 3 inserted"),
        (CLEAN.lower(), "lower-case"),
        (">one\nACDEFG.H\n>two\nACDQFG.H\n>three\nAC.EF-KH\n", ""),
        (">one\nacDEFG-H\n>two\nACdqFG-H\n>three\nAC-EF-kh\n", "lower-case"),
        (">ss_pred\nCCHHHHCC\n" + CLEAN + "\0", "1 lines of annotation"),
        ("CLUSTAL W\n\n\none    ACDEFG-H\ntwo    ACDQFG-H\nthree  AC-EF-KH\n", ""),
        (
            "MUSCLE (3.8) multiple sequence alignment\n\n\none    ACDE\ntwo    ACDQ\nthree  AC-E\n"
            "       **\n\none    FG-H\ntwo    FG-H\nthree  F-KH\n       *  *\n",
            "",
        ),
        ("# STOCKHOLM 1.0\none\tACDEFG-H\ntwo \t ACDQFG-H\nthree\tAC-EF-KH\n//\n", ""),
        (
            "# STOCKHOLM 1.0\n#=GF CC\n#=GF DE  \n#=GS one\none ACDEFG-H\n#=GR one SS\n"
            "two ACDQFG-H\nthree AC-EF-KH\n#=GC SS_cons\n//\n",
            "",
        ),
        (CLEAN.replace("H\n", "H*\r\n").encode("utf-8-sig"), ""),
        (
            "# STOCKHOLM 1.0\none AC.DE\ntwo ACwDQ\nthree AC.-E\n"
            "\none FG-H\ntwo FG-H\nthree F-KH\n//\n",
            "1 inserted",
        ),
        (
            "# STOCKHOLM 1.0\none ACADEFG-H\ntwo AC-DQFG-H\nthree AC--EF-KH\n"
            "#=GC RF xx.xxxxxx\n//\n",
            "1 inserted",
        ),
    ],
)
def test_every_form_reads_as_the_clean_one(read, text, note):
    clean, alignment = read(gzip.compress(CLEAN.encode()), "clean.fa.gz"), read(text)
    assert alignment.names == ("one", "two", "three")
    assert alignment.alphabet == alignments.ALPHABETS["protein"]
    assert (
        alignments.as_fasta(alignment.names, alignment.symbols, alignment.alphabet).decode()
        == CLEAN
    )
    np.testing.assert_array_equal(alignment.rows, clean.rows)
    assert note in " ".join(alignment.notes)
    assert bool(note) == bool(alignment.notes)


def test_nucleic_acids_are_told_apart(read):
    assert read(">a\nACGT-ACGTACGTN\n").alphabet == "-ACGT"
    alignment = read(">a\nACGUU\n>b\nACGUT\n")
    assert (alignment.alphabet, alignment.notes, alignment.symbols[1, -1]) == (
        "-ACGU",
        ("read 1 T as U",),
        4,
    )
    assert read(">a\nACGT\n", alphabet="protein").rows.shape == (1, 84)
    assert read(">a\nACGTRYKMAC\n>b\nACGTACGTSC\n").alphabet == "-ACGT"
    assert read(">a\nNNNNNNACGU\n").alphabet == "-ACGU"
    for peptide in ("ACWYRYKMAC", "ACGTACGTLE"):
        assert read(f">a\n{peptide}\n").alphabet == alignments.ALPHABETS["protein"]


@pytest.mark.parametrize(
    "first", ["ss_mine", "sa_pred by a program", "aa_seq", "PF1_consensus of 2"]
)
def test_hh_suite_s_annotation_and_consensus_are_no_sequences(read, first):
    text = f">{first}\nCCHHHEEC\n>one\nACDEFG-H\n>two_consensus\nACDQFG-H\n"
    assert read(text, "x.a3m").names == ("one", "two_consensus")
    assert read(text + ">three\nACwDQFG-H\n").names == ("one", "two_consensus", "three")
    if not first.startswith("sa_pred"):
        assert read(text, "x.fasta").names == (first, "one", "two_consensus")


@pytest.mark.parametrize("file", ["x.fasta", "x.a3m"])
@pytest.mark.parametrize("last", ["WYLNPQ", "WYLNPQ*", "WYLnnNPQ"])
def test_no_sequence_is_lost_for_a_name_like_hh_suite_s(read, file, last):
    text = f">ss_7\nWYLN-Q\n>aa_8 of a mouse\nWFLNPQ\n>ss_pred\nCHHHEC\n>sa_9\n{last}\n"
    alignment = read(text, file)
    assert alignment.names == ("ss_7", "aa_8 of a mouse", "sa_9")
    assert alignment.notes[0].endswith("annotation or consensus: ss_pred")
    assert len(read(">ss_1\nCGGT\n>sa_2\nACCA\n", file).names) == 2


def test_a_stop_codon_does_not_make_a_file_a3m(read):
    text = ">n_consensus\nHEESTG*\n>ss_1\nHEESTC\n>b\nHEKSTG\n"
    assert read(text, "x.fasta").names == ("n_consensus", "ss_1", "b")


def test_a2m_has_insertions_even_if_its_sequences_are_equally_long(read):
    text = ">a/1-5\nMKgLE\n>b\nMKLkE\n"
    alignment = read(text, "x.a2m")
    assert (
        alignments.as_fasta("ab", alignment.symbols, alignment.alphabet) == b">a\nMKLE\n>b\nMKLE\n"
    )
    assert alignments.read("x.a2m").residue_numbers(0).tolist() == [1, 2, 4, 5]
    as_fasta = read(text, "x.fasta")
    assert as_fasta.symbols.shape == (2, 5)
    assert "name the file .a2m" in as_fasta.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (">a\nACDEF\n>b\nACDEF\n>c\nACD\n", "not aligned: 'c' has 3 columns, and most have 5"),
        ("a,b\n1,2\n", "neither FASTA nor Stockholm"),
        (">a\n>b\n", "no sequences"),
        ("# STOCKHOLM 1.0\na ACDE\nb ACD\n//\n", "Stockholm format"),
        ("CLUSTAL W\n\n", "no sequences"),
        ("CLUSTAL W\n\na ACDE\nb ACDE\n\na ACDE\n", "Clustal format: its rows do not line up"),
        ("# STOCKHOLM 1.0\na ACDE\n//\n" * 2, "holds 2 alignments"),
        (">a\nACGTRYKMAC\n", "not in the alphabet -ACGT.*name the one that is"),
        (">a\n01101\n", "not in the alphabet"),
    ],
)
def test_a_bad_file_is_refused_by_name(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, "family.fasta")


@given(st.integers(0, 99), st.sampled_from([5, 40]), st.sampled_from([0.5, 0.8, 1]))
def test_weights_are_those_of_comparing_every_pair(monkeypatch, seed, columns, identity):
    monkeypatch.setattr(families.weighting, "BLOCK_SEQUENCES", 16)
    random = np.random.default_rng(seed)
    changed = random.random((40, columns)) < 0.12
    symbols = np.where(changed, random.integers(21, size=changed.shape), 16).astype(np.int8)
    alignment = alignments.Alignment(("",) * 40, symbols, alignments.ALPHABETS["protein"])
    expected = 1 / np.sum((symbols[:, None] == symbols).mean(axis=2) >= identity, axis=1)
    np.testing.assert_allclose(families.sequence_weights(alignment, identity), expected)


def test_a_chain_is_matched_to_the_columns_in_either_format(read):
    """It has a tag at its start, lacks the fifth column, and lies along a line at 4 Å a residue."""
    alignment = read(">a\nACDEFGHIKLMN\n>b\nACDQFGHIKLM-\n")
    sequence = "SER SER ALA CYS ASP GLU GLY HIS ILE LYS LEU MET ASN"
    atom = "{:6}{:5}  {:3} {} A{:4}    {:8.3f}   0.000   0.000  1.00  0.00           {}\n"
    lines = [
        atom.format("ATOM", k, atom_name, name, k, 4 * k, "C")
        for k, name in enumerate(sequence.split())
        for atom_name in ("CA", "CB")
    ]
    lines += [
        atom.format("ATOM", 98, "H", "ASN", 12, 8, "H"),
        atom.format("HETATM", 99, "O", "HOH", 99, 9, "O"),
    ]
    Path("s.pdb").write_text("".join(lines))
    (writer := MMCIFIO()).set_structure(PDBParser(QUIET=True).get_structure("s", "s.pdb"))
    writer.save("s.cif")
    for path in ("s.pdb", "s.cif"):
        distances = structures.read(path, 12, alignment).matrix
        np.testing.assert_allclose(distances[0], [0, 4, 8, 12, np.nan, *range(16, 44, 4)])
    with pytest.raises(ValueError, match="no chain"):
        structures.read("s.pdb", 12, read(">a\nWWWWWWWWWWWW\n"))
    Path("s.pdb").write_text("".join(lines[::2]))
    with pytest.raises(ValueError, match="one atom for each"):
        structures.read("s.pdb", 12, alignment)


def test_residues_are_counted_past_gaps_and_insertions(read):
    text = ">sa_a/11-16\nAC-wyDE\n>b/1-9\nACDEF\n"
    assert read(text, "x.a3m").names == ("sa_a/11-16", "b/1-9")
    assert alignments.read("x.a3m").residue_numbers(0).tolist() == [11, 12, 0, 15, 16]
    assert alignments.read("x.a3m").residue_numbers(1) is None


def test_residues_are_counted_down_on_the_reverse_strand(read):
    read("# STOCKHOLM 1.0\nX1.1/58-54 AC-GuA\nX2.1/9-2 ACUG.A\n//\n", "x.sto")
    assert alignments.read("x.sto").residue_numbers(0).tolist() == [58, 57, 0, 56, 54]
    assert alignments.read("x.sto").residue_numbers(1) is None


@pytest.mark.parametrize("record", ["HETATM", "ATOM"])
def test_a_free_amino_acid_is_no_part_of_the_chain(read, record):
    """The chain ends in a modified residue, and lacks the last column, whose letter is a ligand."""
    alignment = read(">a\nACDEFHIKLNPMG\n")
    names = ["ALA", "CYS", "ASP", "GLU", "PHE", "HIS", "ILE", "LYS", "LEU", "ASN", "PRO", "MSE"]

    def residue(record, name, number, x, y):
        line = "{:6}    1  {:3} {} A{:4}    {:8.3f}{:8.3f}   0.000  1.00  0.00           {}\n"
        return "".join(
            line.format(record, atom, name, number, x + 1.25 * k, y, atom[0])
            for k, atom in enumerate(("N", "CA", "C"))
        )

    chain = [
        residue("HETATM" if name == "MSE" else "ATOM", name, k + 1, 3.8 * k, 0)
        for k, name in enumerate(names)
    ]
    Path("s.pdb").write_text("".join([*chain, "TER\n", residue(record, "GLY", 301, 9, 4)]))
    (writer := MMCIFIO()).set_structure(PDBParser(QUIET=True).get_structure("s", "s.pdb"))
    writer.save("s.cif")
    for path in ("s.pdb", "s.cif"):
        distances = structures.read(path, 13, alignment).matrix
        np.testing.assert_allclose(distances[10, 11:], [1.3, np.nan], atol=1e-3)


@pytest.mark.parametrize("text", ["0 1 0\n1 0 1\n0 1 0\n", "1 2 0.4\n1 3 0.9\n2 3 1.5\n"])
def test_contacts_or_nanometres_are_no_distances(read, text):
    Path("d.txt").write_text(text)
    with pytest.raises(ValueError, match="distances in Å"):
        structures.read("d.txt", 3, None)


def test_a_table_of_distances(read):
    Path("d.csv").write_text("i,j,distance,score\n1,3,4.5,0.1\n2,3,7,0.2\n")
    distances = structures.read("d.csv", 4, None).matrix
    np.testing.assert_array_equal(distances[0, 1:], [np.inf, 4.5, np.nan])
    Path("d.txt").write_text("0 3 4.5\n2 3 7\n")
    with pytest.raises(ValueError, match="numbered 1 to 4"):
        structures.read("d.txt", 4, None)
