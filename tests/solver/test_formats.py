import gzip
import json
from dataclasses import replace
from decimal import Decimal
from itertools import product

import dimod
import numpy as np
import pytest
from dimod.serialization import coo

import bmjax
from bmjax import problems
from bmjax.experiments.cli import main
from bmjax.solver.formats.problem import FORMATS

import oracle

ENTRIES = "1 2 0.1\n2 3 -2\n3 1 0.2\n2 1 3\n"
STATES = np.array(list(product([0, 1], repeat=4)))


@pytest.fixture
def read(tmp_path):
    def run(text, name="problem.txt", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return problems.read(tmp_path / name, **options)

    return run


def assert_objective(problem, expected, sign=1):
    values = [float(problem.objective(state)) for state in STATES]
    np.testing.assert_allclose(values, expected, atol=1e-12)
    np.testing.assert_allclose(sign * oracle.energies(problem.machine(), STATES), values, atol=1e-5)
    solution = bmjax.solve(oracle.KEY, problem)
    assert solution.energy == min(sign * value for value in values)


def test_a_cut_is_exact_with_repeated_edges_and_an_isolated_node(read):
    problem, (a, b, c, _) = read("4 4\n" + ENTRIES), STATES.T
    assert_objective(problem, 3.1 * (a != b) - 2 * (b != c) + 0.2 * (a != c), sign=-1)
    assert problem.objective([1, 0, 0, 0]) == Decimal("3.3")
    assert read(f"2 2\n1 2 {2**60}\n1 2 1").objective([0, 1]) == 2**60 + 1


def test_a_qubo_s_entries_off_the_diagonal_count_twice(read):
    a, b, c, d = STATES.T
    expected = 2 * (3.1 * a * b - 2 * b * c + 0.2 * a * c) - 5 * d
    assert_objective(read(f"4 5\n{ENTRIES}4 4 -5", format="qubo"), expected)
    assert_objective(read(f"4 4\n{ENTRIES}", format="qubo"), expected + 5 * d)


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
def test_coo_text_has_dimod_s_energies(read, vartype):
    bqm = dimod.BQM({0: 1.5, 1: 0, 2: 0, 3: -1}, {(0, 1): -2, (1, 3): 0.25}, 0, vartype)
    expected = bqm.energies((STATES if vartype == "BINARY" else 2 * STATES - 1, range(4)))
    assert_objective(read(coo.dumps(bqm, vartype_header=True)), expected)
    assert_objective(read(coo.dumps(bqm), format=vartype.lower()), expected)


def test_untidy_files_read_as_the_clean_one(read):
    text = "4 4\n" + ENTRIES
    clean = read(text)
    for form in [
        read("# by hand\nc a graph\nMy graph\n\n" + text.replace("\n", "  % why\n\n")),
        read(text.replace("\n", "\r\n").replace(" ", "\t").encode("utf_8_sig")),
        read(text.replace(" ", ",").encode("utf_16")),
        read(text.replace(" ", ";").replace(".", ",")),
        read(text.replace(" ", ", ").replace(", ", ",", 2).replace("-2", "-2#why")),
        read(text.replace("3 1 ", "3.000e+00 1.000e+00 ")),
        read(gzip.compress(text.encode()), "problem.gz"),
    ]:
        assert (form.variables, form.values, form.format) == (4, clean.values, "maxcut")
        assert (form.pairs == clean.pairs).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("#\n4 5\n" + ENTRIES, "line 2: it announces 5 entries, but 4 follow"),
        ("4 3\n" + ENTRIES, "first too many is on line 5"),
        ("2 4\n" + ENTRIES, "line 3: node 3 is outside 1 to 2"),
        ("2 1\n0 1 1", "line 2: node 0"),
        ("2 1\n1 1.5 1", "line 2: a node must be a whole number"),
        ("2 1\n\n1 2 nan", "line 3: the weight nan is not finite"),
        ("2 1\n1 2 1e999", "line 2: the weight 1e999 is not finite"),
        ("2 1\n1 2 one", "line 2: the weight 'one' is not a number"),
        ("2 1\n1 2 1,000", "decimals or thousands"),
        ("2 2\n1 2\n2 1 5", "line 2: expected two nodes and a weight"),
        ("2 1\n1 2 1e-400", "too near 0"),
        ('{"linear_terms": []}', "is JSON, but not from a BinaryQuadraticModel"),
        ('{"type": "BinaryQuadraticModel"}', "has no list variable_labels"),
        ('{"type": ', "damaged JSON"),
        (b"DIMODCQM\2\0", "not a BinaryQuadraticModel"),
        (b"DIMODBQM\2\0", "dimod cannot read"),
        ("a\nQBL\nminimize\n2\n1\n", "type QBL, with constraints"),
        ("a\nQCN\nminimize\n2\n", "variables that are not binary"),
        ("a\nQBN\nminimize\n2\n2\n2 1 1\n", "ends before its last term"),
        ("# vartype=SPIN\nO 1 5\n1 2 1", "line 2: a node must be"),
        ("# vartype=SPIN\n3 1\n1 2 1", "line 2: expected two nodes"),
        ("0 1 1", "--format binary or --format spin"),
        ("99999999999 1\n1 2 1", "past the limit"),
        ("# vartype=SPIN\n0 99999999999 1", "line 2: node 99999999999 is outside"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_a_name_that_disagrees_with_the_entries_needs_a_format(read):
    with pytest.raises(ValueError, match=r"named like a QUBO.*--format maxcut.*--format qubo"):
        read("4 4\n" + ENTRIES, "bqp4.sparse")


MATRIX_MARKET = "%%MatrixMarket matrix coordinate integer symmetric\n3 3 2\n2 1 1\n3 2 1\n"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("p sp 3 2\na 1 2 1\n", "DIMACS network"),
        ("Minimize\n obj: x + y\nSubject To\nBinary\n x y\nEnd\n", "LP file"),
        ("NAME: a\nNODE_COORD_SECTION\n1 2 3\n2 4 5\n", "TSPLIB"),
    ],
)
def test_another_format_is_refused_by_its_name_whatever_it_is_said_to_be(read, text, name):
    for format in (None, *FORMATS):
        with pytest.raises(ValueError, match=f"is an? {name}"):
            read(text, format=format)


def test_qbsolv_s_entries_count_once(read):
    text, (a, b, _, d) = "p qubo 0 4 2 1\n0 0 -1\n3 3 -1.5\nc couplers\n0 1 4\n", STATES.T
    for format in (None, "binary"):
        assert_objective(read(text, format=format), 4 * a * b - a - 1.5 * d)
    assert_objective(replace(read(text), maximize=True), 4 * a * b - a - 1.5 * d, sign=-1)
    with pytest.raises(ValueError, match="not spin"):
        read(text, format="spin")
    with pytest.raises(ValueError, match="announces 3 entries"):
        read(text[:-6])


@pytest.mark.parametrize(
    "text",
    [
        MATRIX_MARKET.replace("3 3", "4 4"),
        "%%MatrixMarket matrix coordinate pattern general\n%\n4 4 4\n2 1\n1 2\n3 2\n2 3\n",
        "c a path\r\np edge 4 2\r\ne 1 2\r\ne 2 3 1\r\n",
        "p col 4 4\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n",
    ],
)
def test_a_graph_s_edges_count_once(read, text):
    assert_objective(read(text), abs(np.diff(STATES[:, :3])).sum(axis=1), sign=-1)


def test_a_matrix_with_a_diagonal_is_a_qubo(read):
    text, (a, b, *_) = "%%MatrixMarket matrix coordinate real {}\n4 4 2\n1 1 -1\n2 1 3\n", STATES.T
    assert_objective(read(text.format("symmetric")), 6 * a * b - a)
    assert_objective(read(text.format("general")), 3 * a * b - a)
    with pytest.raises(ValueError, match="skew"):
        read(text.format("skew-symmetric"))


def test_or_library_s_problems_are_maximised(read):
    text, (a, b, *_) = "2\n3 1\n1 1 5\n4 2\n1 1 -1\n1 2 3\n", STATES.T
    assert_objective(read(text, number=2), 6 * a * b - a, sign=-1)
    with pytest.raises(ValueError, match="has 2 problems"):
        read(text, number=3)


def test_a_line_of_sizes_is_not_advised_to_be_read_as_an_entry(read):
    with pytest.raises(ValueError, match="If line 1 gives sizes") as error:
        read(MATRIX_MARKET.partition("\n")[2])
    assert "--format" not in str(error.value)


BANNER = "%%MatrixMarket matrix "


@pytest.mark.parametrize("end", ["\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        "p edge 3 4 # a path\ne 1 2\ne 2 1\ne 2 3\ne 1 2\n",
        BANNER + "coordinate real general\n3 3 4\n1 2 1\n2 1 1\n2 3 1\n3 2 1.0000000000000002\n",
        BANNER + "coordinate real symmetric\n3 3 3\n1 1 0\n2 1 1\n3 2 1\n",
        BANNER + "array real symmetric\n3 3\n0\n1\n0\n0\n1\n0\n",
        BANNER + "array integer general\n3 3\n0\n1\n0\n1\n0\n1\n0\n1\n0\n",
    ],
)
def test_a_path_is_the_same_however_it_is_listed(read, text, end):
    problem = read(text.replace("\n", end))
    cuts = [float(problem.objective(state)) for state in ([0, 1, 0], [0, 0, 1], [1, 0, 0])]
    assert cuts == pytest.approx([2, 1, 1])


def test_a_title_that_is_a_number_is_no_count_of_problems(read):
    with pytest.raises(ValueError, match=r"announces 2,024 problems.* holds 1"):
        read("2024\n3 3\n1 2 1\n2 3 1\n1 3 1\n")


def test_each_reading_of_counts_and_entries_can_be_chosen(read):
    text, (a, b, c, _) = "4 3\n1 1 -1\n1 2 3\n2 3 -2\n", STATES.T
    once = 3 * a * b - 2 * b * c
    assert_objective(read(text, format="maxcut"), 3 * (a != b) - 2 * (b != c), sign=-1)
    assert_objective(read(text, format="qubo"), 2 * once - a)
    assert_objective(read(text, format="mqlib"), 2 * once - a, sign=-1)
    assert_objective(read(text, format="bq"), once - a)
    assert_objective(read(text, "problem.bq"), once - a)
    assert_objective(read(text, "loops.mc"), 3 * (a != b) - 2 * (b != c), sign=-1)
    assert_objective(read(text), 2 * once - a)
    assert read(text).other_formats == ("maxcut", "mqlib", "bq")
    assert read(text, format="qubo").other_formats == ()


def test_the_command_names_the_other_readings_and_refuses_an_unknown_one(tmp_path, capsys):
    (path := tmp_path / "problem.txt").write_text("3 3\n1 1 -1\n1 2 3\n2 3 -2\n")
    assert main(["solve", str(path)]) == 0
    assert "--format mqlib" in capsys.readouterr().err
    assert main(["solve", str(path), "--format", "gset"]) != 0
    assert "format must be one of maxcut" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3 3\n1 2 1\n2 3 1\n3 3 1\n", "best answer at all zeros"),
        ("3 2\n1 2 -1\n2 3 -1\n", "best answer at all zeros"),
        (BANNER + "coordinate real symmetric\n2 2 2\n1 1 1\n2 1 1\n", "best answer at all zeros"),
        (BANNER + "array real symmetric\n2 2\n0\n-1\n0\n", "best answer at all zeros"),
        ("2 3\n1 1 5\n2 2 2\n1 2 -4\n", "no two variables compete"),
        ("2 3\n1 1 -5\n1 2 4\n2 1 1\n", "neither one triangle"),
    ],
)
def test_a_guess_that_makes_a_problem_trivial_or_malformed_is_not_made(read, text, cause):
    with pytest.raises(ValueError, match=f"{cause}.*--format maxcut.*--format qubo"):
        read(text)


def test_a_qubo_that_is_trivial_to_minimise_can_be_maximised(read):
    a, b, *_ = STATES.T
    problem = read("4 3\n1 1 5\n2 2 2\n1 2 -4\n", maximize=True)
    assert_objective(problem, 5 * a + 2 * b - 8 * a * b, sign=-1)


def test_a_matrix_that_is_listed_whole_counts_each_entry_once(read):
    a, b, *_ = STATES.T
    assert_objective(read("4 3\n1 1 -5\n1 2 2\n2 1 2\n", "whole.sparse"), 4 * a * b - 5 * a)
    assert_objective(read("4 2\n1 2 2\n2 1 2\n"), 2 * (a != b), sign=-1)


def test_a_diagonal_of_listed_zeros_makes_a_qubo(read):
    a, b, *_ = STATES.T
    problem = read(BANNER + "coordinate real symmetric\n4 4 2\n1 1 0\n2 1 -2\n")
    assert_objective(problem, -4 * a * b)
    assert problem.other_formats == ("maxcut",)


def test_any_line_that_starts_with_a_c_is_a_comment_to_qbsolv(read):
    text = "c=== 1 2\np qubo 0 4 1 0\nc--- nodes\ncomment\n0 0 -1\n"
    assert_objective(read(text), -STATES[:, 0])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1 2\n2 3\n3 4\n", {}),
        ("# from 0, and both ways\n0 1\n1 0\n1 2\n2 1\n2 3\n3 2\n", {}),
        ("source,target\n1,2\n2,3\n3,4\n", {}),
        ("4 3\n1 2\n2 3\n3 4\n", {}),
        ("4 3\n0 1\n1 2\n2 3\n", {"format": "maxcut"}),
        ("1 2 1\n2 3 1\n3 4 1\n", {"format": "edges"}),
        ("0 1 {}\n1 2 {}\n2 3 {}\n", {"name": "path.edgelist"}),
        ("0 1 {'weight': 1}\n1 2 {'weight': 1.0}\n2 3 {'weight': 1}\n", {"name": "path.edgelist"}),
        ("p edge 4 3\nn 1 7\nn 2 9\nc---\ne 1 2\ne 2 3\ne 3 4\n", {}),
    ],
)
def test_a_list_of_edges_is_a_cut(read, text, options):
    assert_objective(read(text, **options), abs(np.diff(STATES)).sum(axis=1), sign=-1)


def test_a_first_line_that_could_be_counts_or_an_edge_has_both_readings(read):
    text = "3 2\n1 2\n1 3\n"
    assert (len(read(text).pairs), read(text).other_formats) == (2, ("edges",))
    assert len(read(text, format="edges").pairs) == 3


@pytest.mark.parametrize(("sense", "sign"), [("minimize", 1), ("Maximize", -1)])
def test_qplib_halves_its_quadratic_terms(read, sense, sign):
    text = (
        f"! a comment\n7\nQBN\n{sense}\n4 variables\n3 # terms\n2 1 -5\n3 3 1\n4 2 6.0 a remark\n"
        "! the linear terms\n-1 # by default\n1\n3 2\n7.5\n1.79769313486232E+308\n0\n0\n"
    )
    a, b, c, d = STATES.T
    assert_objective(read(text), -2.5 * a * b + 3 * b * d + 2.5 * c - a - b - d + 7.5, sign)


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
def test_dimod_s_files_keep_their_labels_and_offset(read, tmp_path, capsys, vartype):
    bqm = dimod.BQM({"z": 0.1, 3: -1, "a": 0, (1, 2): 2}, {("z", 3): -2, ("a", 3): 1}, 5, vartype)
    values = STATES if vartype == "BINARY" else 2 * STATES - 1
    for content in (bqm.to_file().read(), json.dumps(bqm.to_serializable())):
        problem = read(content)
        assert_objective(problem, bqm.energies((values, list(problem.labels))))
    assert main(["solve", str(tmp_path / "problem.txt"), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    labels = [tuple(label) if isinstance(label, list) else label for label in answer["variables"]]
    energy = bqm.energy(dict(zip(labels, answer["assignment"], strict=True)))
    assert energy == pytest.approx(dimod.ExactSolver().sample(bqm).first.energy)


def dimod_json(linear, quadratic, offset="0"):
    """The numbers are text, so that no float rounds them. Each quadratic one links a and b."""
    fields = dimod.BQM({"a": 0, "b": 0}, {}, 0, "BINARY").to_serializable()
    fields |= {"quadratic_head": [0] * len(quadratic), "quadratic_tail": [1] * len(quadratic)}
    numbers = f'"linear_biases": [{",".join(linear)}], "quadratic_biases": [{",".join(quadratic)}]'
    return f'{json.dumps(fields)[:-1]}, {numbers}, "offset": {offset}}}'


@pytest.mark.parametrize("large", [2**53, 2**63, 10**24])
@pytest.mark.parametrize("spelling", ["{}", "{}.000"])
def test_a_proof_for_dimod_s_json_is_of_the_file_s_digits(read, large, spelling):
    """In float64 both variables on would tie with both off. The pair is listed twice."""
    a, b, pair, offset = map(spelling.format, [large + 1, large + 1, -large - 1, large + 3])
    problem = read(dimod_json([a, b], [pair, pair, "-1"], offset))
    solution = bmjax.solve(oracle.KEY, problem)
    assert (solution.method, solution.state.tolist()) == ("exact", [1, 1])
    assert problem.objective(solution.state) == large + 2


def test_a_float_that_dimod_wrote_is_that_float(read):
    bqm = dimod.BQM({0: 2.0**70}, {}, 0, "BINARY")
    assert read(json.dumps(bqm.to_serializable())).objective([1]) == 2**70
    with pytest.raises(ValueError, match="too near 0"):
        read(dimod_json(["-1e-400", "1"], []))


@pytest.mark.parametrize("head", ["-1", "1", "2", "0.5", "0, 0"])
def test_a_pair_in_dimod_s_json_must_be_two_of_its_variables(read, head):
    text = dimod_json(["1", "1"], ["1"]).replace('head": [0]', f'head": [{head}]')
    with pytest.raises(ValueError, match="two different variables"):
        read(text)
