import csv
import io
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference

from bmjax.tables import matching, reading, sheets, writing
from bmjax.tables.reading import Options

import surveys


@pytest.fixture
def read(tmp_path):
    def saved_and_read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return reading.read(tmp_path / name, Options(**options))

    return saved_and_read


def typed(table):
    return np.stack([own.typed for own in table.cells], axis=1).tolist()


def filled(table, word, name="out"):
    holes = [np.flatnonzero(own.of_rows < 0) for own in table.cells]
    holes = [rows[~table.locked(rows, k)] for k, rows in enumerate(holes)]
    return writing.filled(name, table, {k: (r, [word] * len(r)) for k, r in enumerate(holes)})


WORDS = st.text("ab 07,;\"'\n=é", max_size=5).map(lambda word: word * bool(word.strip()))


@settings(max_examples=150)
@given(
    st.lists(st.tuples(WORDS, WORDS, WORDS), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-16"]),
    WORDS.map(str.strip).filter(bool),
)
def test_no_known_cell_ever_changes(read, rows, separator, quoting, encoding, word):
    rows = [["p", "q", "r", "s"], *([f"{k:03}", *row] for k, row in enumerate(rows))]
    text = surveys.text(rows, separator, quoting=quoting, lineterminator="\r\n")
    table = read(text.encode(encoding), separator=separator, header=True)
    assert writing.filled("out", table, {}) == text.encode(encoding)
    out = io.StringIO(filled(table, word).decode(encoding), newline="")
    assert list(csv.reader(out, delimiter=separator)) == surveys.cells(rows, lambda c: c or word)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a,b\n1,2\n3,4\n", ["a", "b"], 2),
        (",a,b\n0,x,1.5\n1,y,2\n2,x,3\n", ["", "a", "b"], 3),
        ("land,2019,2020,2021\nA,5,6,7\nB,6,7,9\n", ["land", "2019", "2020", "2021"], 2),
        ("0,1,2\n3,2,1\n1,2,3\n2,2,2\n", ["0", "1", "2"], 3),
        ("1,2,3\n3,2,1\n1,1,3\n2,2,2\n", None, 4),
        ("rare,y,n\nx,y,n\nx,n,y\nx,y,n\n", None, 4),
        ("# a b\n1 2\n3 4\n", ["a", "b"], 2),
        ("#,a,b\n1,x,5\n2,y,6\n", ["#", "a", "b"], 2),
        ("tag,n\n#red,1\n#blue,2\n#red,\n", ["tag", "n"], 3),
        ("id,a,b\nP1,x,1\nP2,y,2\nP3,,\n", ["id", "a", "b"], 3),
        ("width,size\ncm,cm\n1,2\n3,4\n", ["width", "size"], 2),
        ("c,1990,2000,2015\nA,5,6,7\nB,6,7,9\n", ["c", "1990", "2000", "2015"], 2),
        ("c,2020-01,2020-02\nA,5,6\nB,6,7\n", ["c", "2020-01", "2020-02"], 2),
        ("Title:,Pets,\nDate:,3 May 2020,\na,b,c\nx,1,2\ny,3,4\n", ["a", "b", "c"], 2),
        ("2020\na,b,c\nx,1,2\ny,3,4\n", ["a", "b", "c"], 2),
        ("Pet survey, March\na,b\n1,2\n3,4\n", ["a", "b"], 2),
        ("a,b,c\n" + "x,2,y\n" * 6 + ",12,\n", ["a", "b", "c"], 6),
        ("a,b,c\n" + "x,2,y\n" * 6 + ",11,\n", ["a", "b", "c"], 7),
        ("a,b,c\n" + "x,2,y\n" * 6 + "Newcastle upon Tyne,,\n", ["a", "b", "c"], 7),
        ("colour\nred\n?\nred\nblue\nblue\n", ["colour"], 5),
    ],
)
def test_the_header_is_told_from_the_data(read, text, names, rows):
    table = read(text)
    assert (table.names, len(table.rows)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("al,rome\nbo,oslo\ncy,lima\n", "row 1 may be a header or data"),
        ("a;b\n1,234;x\n12;y\n", r"row 2, column 1 \('a'\) is 1,234.*--decimal"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2.*not closed"),
        ("a,b,c\n1,x,2\n2,y\n3,x,4\n", "ragged: row 3"),
        ("a,b,c\n1,x,2\n3,y,4\n2,y\n", "ragged: row 4"),
        ("a,b\n1,x\n2,y,z\n3,x\n", "ragged: row 3"),
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", "sparse ARFF"),
        ("@relation r\n@attribute a real\n", "no @data"),
        (b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        (b"\x00\x81\xff\x00", "not text"),
        ("\n,,\n", "empty"),
        (",".join("1" * 2001), "2,001 columns; the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_broken_names_its_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_too_many_rows_are_refused(read, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_ROWS", 3)
    rows = surveys.survey(5)[1]
    for content in (surveys.text(rows), surveys.workbook(rows), surveys.arff(rows)):
        with pytest.raises(ValueError, match="rows; the limit is 3"):
            read(content)


def test_options_override_the_reader(read):
    text = "Žofie:NA\nČeněk:-99.0\n".encode("cp1250")
    table = read(text, separator=":", encoding="cp1250", header=False, missing=("-99",))
    assert typed(table) == [["Žofie", "NA"], ["Čeněk", ""]]
    table = read("a;b\n1,234;x\n12;y\n", decimal=".")
    assert matching.encoded(table, Options(), {"a": "number"}).columns[0].numbers.tolist() == [
        12,
        1234,
    ]


def test_decimal_commas_stay_decimals_in_an_array(read):
    table = read("h;w\n1,250;2\n1,5;3\n")
    assert np.load(io.BytesIO(filled(table, "", "out.npy"))).tolist() == [[1.25, 2], [1.5, 3]]


def test_notes_beside_the_table_are_left_alone(read):
    rows = [["a", "b"], *[["x", "1"], ["y", "2"]] * 9]
    rows[3] = [*rows[3], "", "to", "do", "on", "Monday"]
    table = read(surveys.workbook(rows))
    assert matching.encoded(table, Options(), {}).units == [0, 1]
    assert not any(column.size for column in matching.encoded(table, Options(), {}).columns[2:])


def test_arff_keeps_its_declarations_and_quotes_what_it_fills(read):
    text = "@relation r\n@attribute a {NA,'it\\'s'}\n@attribute b real\n@data\nNA, 1 % x\n ? ,2\n"
    table = read(text)
    assert typed(table) == [["NA", "1"], ["", "2"]]
    assert filled(table, "it's").decode() == text.replace("?", "'it\\'s'")


def test_a_workbook_keeps_its_formulas_charts_and_types(read):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    sheet = book.active
    for row in (
        ["a", "b", "c", "d"],
        ["=x", 0.25, True, "=B2"],
        [None, None, None, "=B3"],
        ["007"],
    ):
        sheet.append(row)
    sheet["A2"].data_type, sheet["B2"].number_format, sheet["B4"] = "s", "0%", 0.5
    sheet["A3"], sheet["C4"] = "?", False
    chart = BarChart()
    chart.add_data(Reference(sheet, 2, 2, 2, 4))
    book.create_sheet("chart").add_chart(chart)
    book.save(buffer)
    table = read(buffer.getvalue(), "t.xlsx")
    assert table.locked(np.arange(3), 3).tolist() == [True, True, False]
    changes = {k: (np.array([1]), [word]) for k, word in enumerate(["=x", "0.25", "TRUE"])}
    out = io.BytesIO(writing.filled("out.xlsx", table, changes))
    assert zipfile.ZipFile(out).namelist() == zipfile.ZipFile(buffer).namelist()
    sheet = openpyxl.load_workbook(out).active
    found = [(cell.value, cell.data_type) for cell in sheet[3]]
    assert found == [("=x", "s"), (0.25, "n"), (True, "b"), ("=B3", "f")]
    assert (sheet["B3"].number_format, sheet["A4"].value) == ("0%", "007")


@pytest.mark.parametrize("name", ["out.xlsx", "out.arff", "out.tsv"])
def test_another_format_holds_the_same_cells(read, name):
    content = surveys.workbook if name == "out.tsv" else surveys.text
    rows = [["a", "b", "c"], ["007", "x, y", "1.5"], ["+cmd", "it's", ""]]
    table = read(filled(read(content(rows)), "=1+1", name), name)
    assert [table.names, *typed(table)] == surveys.cells(rows, lambda cell: cell or "=1+1")
