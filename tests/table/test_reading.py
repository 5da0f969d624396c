"""Tables as people save them."""

import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fcmseg.base.errors import InputError
from fcmseg.table.reading import read_table

PLAIN = "shop,sales,margin\nCafé,1234.5,0.25\nMill,980,-0.5\nPort,22100,0.125\n"
VALUES = [[1234.5, 0.25], [980, -0.5], [22100, 0.125]]
SEMICOLONS = PLAIN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=None, has_header=None, decimal=None):
        path = tmp_path / "shops.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, wanted, has_header, decimal)

    return read


SAVED = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "windows": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands": SEMICOLONS.replace(".", ",").replace("1234", "1.234").replace("22100", "22.100"),
    "dressed": PLAIN.replace("1234.5", '"$1,234.5"').replace("-0.5", "(0.5)"),
    "empty rows": "\n" + PLAIN.replace("\n", "\n,,\n\n"),
    "title": "Shops, by sales\nYear 2024\n\n" + PLAIN,
    "padded title": "Shops,,\nYear,2024,\n,,\n" + PLAIN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "windows-1252": PLAIN.replace("980", "€980").encode("cp1252"),
    "old line ends": PLAIN.replace("\n", "\r"),
    "spaces": PLAIN.replace(",", "   "),
    "quotes after spaces": PLAIN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
    "spaced thousands": PLAIN.replace("22100", "22\u202f100").replace("-0.5", "−0.5"),
    "typeset minus": PLAIN.replace("-0.5", "–0.5").replace("980", "\uff19\uff18\uff10"),
    "trailing minus": PLAIN.replace("-0.5", "0.5-"),
    "units": PLAIN.replace("margin\n", "margin\n,EUR,m2\n"),
    "two headers": "Shop,Money,Money\n" + PLAIN,
    "comments": "# made today\n# " + PLAIN,
    "empty last column": PLAIN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same(read, form):
    table = read(SAVED[form])
    assert (table.cells.columns, table.used) == (["shop", "sales", "margin"], ["sales", "margin"])
    assert_array_equal(table.values, VALUES)
    assert table.cells["shop"].to_list() == ["Café", "Mill", "Port"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x81\x8d\x90", "can't decode"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        (PLAIN.replace("980", "<5"), "line 3 has '<5' under 'sales'"),
        (PLAIN.replace("Mill", "Mill, Old"), "line 3 has more cells"),
        (PLAIN + "Dock,1,2\n" * 300 + "Mill, Old,1,2", "line 305 has more cells"),
        (PLAIN.replace(",", ":"), "no column holds numbers"),
        ("a;b\n8.973;5\n691;6\n", "'8.973' under 'a'.*--decimal"),
        ("a;b\n1,234;5\n2,345;6\n", "'1,234' under 'a'.*--decimal"),
        ("depth\n1,5\n2,25\n3,5\n", "line 2.*decimal comma"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2.*decimal comma"),
        ("land,2019,2020\nChad,5,3\nPeru,8,2\n", "--header or --no-header"),
        ("a,b\n1,\n,2\n", "every row misses"),
    ],
)
def test_what_cannot_be_read_surely_is_named(read, content, words):
    with pytest.raises(InputError, match=f"shops.csv: .*{words}"):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1,234;5\n", decimal=",").values.tolist() == [[1.234, 5]]
    assert read("a;b\n1,234;5\n", decimal=".").values.tolist() == [[1234, 5]]
    assert read("land,2019,2020\nChad,5,3\n", has_header=True).used == ["2019", "2020"]


def test_a_table_without_a_header_loses_no_row(read):
    table = read(PLAIN.split("\n", 1)[1])
    assert table.used == ["column_2", "column_3"]
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet"])
def test_other_formats(tmp_path, name):
    def workbook(path):
        with pd.ExcelWriter(path) as book:
            pd.DataFrame(["Shops", 2024]).to_excel(book, sheet_name="cover", index=False)
            pd.read_csv(io.StringIO(PLAIN)).to_excel(book, sheet_name="shops", index=False)

    writers = {
        "t.csv.gz": lambda path: path.write_bytes(gzip.compress(PLAIN.encode())),
        "t.xlsx": workbook,
        "t.parquet": pl.read_csv(PLAIN.encode()).write_parquet,
    }
    writers[name](tmp_path / name)
    table = read_table(tmp_path / name, None, None, None)
    assert_array_equal(table.values, VALUES)
    assert table.cells["shop"].to_list() == ["Café", "Mill", "Port"]


@pytest.mark.parametrize("header", ["", "a b", "made by me\na b"])
def test_savetxt(read, header):
    np.savetxt(text := io.StringIO(), VALUES, header=header)
    table = read(text.getvalue())
    assert table.used == (header.split()[-2:] or ["column_1", "column_2"])
    assert_array_equal(table.values, VALUES)


def test_thousands_follow_the_tables_other_numbers(read):
    assert read("a;b\n8.973;0,5\n691;6\n").values[:, 0].tolist() == [8973, 691]
    assert read("a;b\n8.973;0.5\n691;6\n").values[:, 0].tolist() == [8.973, 691]
    assert read('a,b\n"$57,855",5\n$691,6\n').values[:, 0].tolist() == [57855, 691]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("quoted", [{5: '"a', 105: 'b"'}, {5: '"a'}, {5: '5"', 9: '7" disk'}])
def test_a_stray_quote_loses_no_row(read, separator, quoted):
    names = [quoted.get(row, "shop") for row in range(300)]
    lines = [f"{name}{separator}{row}.5" for row, name in enumerate(names)]
    table = read("\n".join([f"name{separator}x", *lines]))
    assert table.cells["name"].to_list() == names
    assert_array_equal(table.values[:, 0], np.arange(300) + 0.5)


def test_a_quoted_cell_may_hold_lines_and_commas(read):
    table = read('note,x\n"Good,\nbut, alas,\n""slow""",1.5\n"""fine""",2.5\n')
    assert table.cells["note"].to_list() == ['Good,\nbut, alas,\n"slow"', '"fine"']


def test_no_name_is_a_pattern(read):
    assert read("*,^x$\n1,2\n3,5\n").values.tolist() == [[1, 2], [3, 5]]


def test_row_names_of_pandas_and_r(read):
    for header in (",x,y", "x,y"):
        assert read(f"{header}\n7,1.5,3\n2,2.5,4\n").used == ["x", "y"]


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "#DIV/0!", "-", "inf"])
def test_rows_with_missing_values_are_named(read, gap):
    table = read(PLAIN.replace("980", gap))
    assert table.complete.tolist() == [True, False, True]
    assert table.notes == ["1 row(s) miss a value and have no label: line 3"]


@pytest.mark.parametrize(
    ("last", "is_labeled"),
    [("Total,24314.5,-0.125", False), ("Mean,8105,-0.04", False), ("Sum,1500,0.5", True)],
)
def test_a_total_is_no_row_to_cluster_but_a_surname_is(read, last, is_labeled):
    assert read(PLAIN + last).complete.tolist() == [True, True, True, is_labeled]


def test_columns_go_by_name_or_number(read):
    assert read(PLAIN, ["margin", "2"]).used == ["margin", "sales"]
    assert read(PLAIN, ["2-3"]).used == ["sales", "margin"]
    with pytest.raises(InputError, match="no column 'cost', but shop, sales, margin"):
        read(PLAIN, ["cost"])


def test_an_array_keeps_its_precision(tmp_path):
    np.save(path := tmp_path / "rows.npy", np.float32([[1, 2], [np.nan, 3]]))
    table = read_table(path, None, None, None)
    assert (table.values.dtype, table.complete.tolist()) == (np.float32, [True, False])
    np.save(path, np.zeros((2, 2, 2)))
    with pytest.raises(InputError, match=r"shape \(n, d\)"):
        read_table(path, None, None, None)


def test_one_column_with_spaced_thousands_is_not_two(read):
    table = read("annual income\n12 345\n1 200\n98 010\n")
    assert (table.used, table.values.tolist()) == (["annual income"], [[12345], [1200], [98010]])


def test_a_code_page_is_named_since_it_may_be_the_wrong_one(read):
    assert "Windows-1252" in read(PLAIN.replace("Café", "Иванов").encode("cp1251")).notes[0]
    assert not read(PLAIN).notes


def test_ascii_has_no_code_page_to_name(read):
    assert not read(PLAIN.replace("Café", "Cafe")).notes
