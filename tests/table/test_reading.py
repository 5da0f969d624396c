"""Tables as people save them."""

import numpy as np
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
    "empty last column": PLAIN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same(read, form):
    table = read(SAVED[form])
    assert (table.names, table.used) == (["shop", "sales", "margin"], ["sales", "margin"])
    assert_array_equal(table.values, VALUES)
    assert table.cells[0] == ["Café", "Mill", "Port"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (PLAIN.encode("cp1252"), "not UTF-8"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        (PLAIN.replace("980", "<5"), "line 3 has '<5' under 'sales'"),
        (PLAIN.replace("Mill", "Mill, Old"), "line 3 has 4 cells"),
        (PLAIN.replace("Mill", '"Mill'), "quotes"),
        (PLAIN.replace(",", " "), "no column holds numbers"),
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


@pytest.mark.parametrize("header", [",x,zip,id", "Unnamed: 0,x,zip,PatientID", "x,zip,shop_id"])
def test_numbers_that_only_name_rows_are_left_out(read, header):
    table = read(f"{header}\n0,1.5,01234,7.0\n1,2.5,98765,9.0\n")
    assert table.used == ["x"]
    assert "as identifiers" in table.notes[-1]


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "#DIV/0!", "-", "inf"])
def test_rows_with_missing_values_are_named(read, gap):
    table = read(PLAIN.replace("980", gap))
    assert table.complete.tolist() == [True, False, True]
    assert table.notes == ["1 row(s) miss a value and have no label: line 3"]


def test_a_total_is_no_row_to_cluster(read):
    assert read(PLAIN + "Total,24314.5,-0.125\n").complete.tolist() == [True, True, True, False]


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
