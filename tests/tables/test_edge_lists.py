import pytest

from bmjax.tables.formats import edge_lists


@pytest.mark.parametrize(
    "text",
    [
        "3 10\n10 4\n4 7\n",
        "# a path\n3\t10\t0.5\r\n10\t4\t-1\r\n\r\n4\t7\t2\r\n",
        "\ufeffqubit;neighbour\n3;10\n10;4\n4;7\n",
        "3 10 {}\n10 4 {}\n4 7 {}\n",
        "3 10 {'weight': 2}\n10 4 {'weight': 0.5}\n4 7 {'weight': 1}\n",
        "Weight,Source,,Target\n1,3,,10\n2,10,,4\n1,4,,7\n",
        ",source,target\n0,3,10\n1,10,4\n2,4,7\n",
    ],
)
def test_an_edge_list_is_read_however_it_was_written(tmp_path, text):
    (path := tmp_path / "edges.txt").write_bytes(text.encode())
    assert edge_lists.read(path) == [(3, 10), (10, 4), (4, 7)]


@pytest.mark.parametrize("header", ["", "Source,Target\n"])
def test_words_stay_labels(tmp_path, header):
    (path := tmp_path / "edges.csv").write_text(header + "x,y\nNA,007\n007,New York\n")
    assert edge_lists.read(path) == [("x", "y"), ("NA", "007"), ("007", "New York")]


def test_labels_that_look_like_a_header_are_an_edge_if_one_recurs(tmp_path):
    (path := tmp_path / "edges.txt").write_text("node1 node2\nnode2 node3\n")
    assert edge_lists.read(path) == [("node1", "node2"), ("node2", "node3")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n2\n3\n", "two ends"),
        ("target,weight\n1,2\n3,4\n", "two ends"),
        ("1,2\n2,2\n", "row 2 joins the node 2 to itself"),
        ("1,2\n2,\n3,4\n", "row 2 must start with two labels"),
        ("(0, 1) (0, 2) {}\n(0, 2) (1, 2) {}\n", "row 1 must start with two labels"),
        ("1,2 {'a': 1, 'b': 2}\n2,3 {'a': 1, 'b': 2}\n", "data=False"),
        ("source,target\n", "no edge"),
        ("3 2\n1 2 1\n2 3 1\n", "row 1"),
    ],
)
def test_what_is_no_edge_list_is_refused(tmp_path, text, cause):
    (path := tmp_path / "edges.txt").write_text(text)
    with pytest.raises(ValueError, match=cause):
        edge_lists.read(path)
