import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbss import InputError
from jaxbss.io import frames, tables

VALUES = np.round(np.random.default_rng(0).normal(size=(30, 3)) * 40, 2)
NAMES = ["Fz", "Cz", "Pz"]


def rows(delimiter=",", values=VALUES, form="{:.2f}"):
    return "".join(delimiter.join(map(form.format, row)) + "\n" for row in values)


def with_column(column):
    return "".join(
        f"{cell},{row}" for cell, row in zip(column, rows().splitlines(True), strict=True)
    )


@pytest.fixture
def read(tmp_path):
    def of(content, *arguments):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tables.read(path, *arguments)

    return of


NAMED = {
    "commas": "Fz,Cz,Pz\n" + rows(),
    "spaced commas": "Fz, Cz, Pz\n" + rows(", "),
    "byte-order mark": "\ufeffFz,Cz,Pz\r\n" + rows().replace("\n", "\r\n"),
    "old Mac": ("Fz,Cz,Pz\n" + rows()).replace("\n", "\r"),
    "decimal commas": "Fz;Cz;Pz\n" + rows(";").replace(".", ","),
    "quoted": '"Fz","Cz","Pz"\n' + rows(";", form='"{:.2f}"').replace(".", ",").replace(";", ","),
    "tabs": "Fz\tCz\tPz\t\n" + rows("\t").replace("\n", "\t\n"),
    "aligned": "   Fz   Cz   Pz\n" + rows(" ", form="{:12.2f}"),
    "savetxt": "# Fz Cz Pz\n" + rows(" ", form="{:.18e}"),
    "title and units": "Trial 3,,\n\nFz,Cz,Pz\nuV,uV,uV\n" + rows(),
    "blank rows": "Fz,Cz,Pz\n\n" + rows().replace("\n", "\n,,\n", 3) + "\n# end\n",
    "minus signs": "Fz,Cz,Pz\n" + rows().replace("-", "\N{MINUS SIGN}"),
    "time": "t,Fz,Cz,Pz\n" + with_column(np.r_[0:10, 13:33] / 250),
    "index": ",Fz,Cz,Pz\n" + with_column(range(30)),
    "dates": "when,Fz,Cz,Pz\n" + with_column(f"2024-03-01 10:00:{s:02}" for s in range(30)),
    "wrapping counter": "n,Fz,Cz,Pz\n" + with_column(np.arange(240, 270) % 256),
    "R": '"Fz","Cz","Pz"\n' + with_column(f'"{n}"' for n in range(1, 31)),
}


@pytest.mark.parametrize("form", NAMED)
def test_a_table_as_people_save_it(read, form):
    table = read(NAMED[form])
    assert table.sensors == NAMES
    np.testing.assert_allclose(table.samples, VALUES)


@pytest.mark.parametrize(
    "content",
    [
        rows(),
        rows(" ").replace(".", ","),
        "0,1,2\n" + rows(),
        ("µV,µV,µV\n" + rows()).encode("latin-1"),
    ],
    ids=["bare", "decimal commas", "numbered", "Latin-1"],
)
def test_no_row_is_lost_or_gained_without_proper_names(read, content):
    np.testing.assert_allclose(read(content).samples, VALUES)


def test_what_is_left_out_is_reported_and_can_be_chosen(read):
    assert read(NAMED["time"]).left_out == ["'t' (time or an index)"]
    assert read(NAMED["tabs"]).left_out == []
    assert read(NAMED["time"], "Pz, 1-2").sensors == ["Pz", "t", "Fz"]


def test_event_codes_are_left_out_but_a_sensor_that_starts_late_is_refused(read):
    times, long = np.arange(900), np.tile(VALUES, (30, 1))
    frame = pd.DataFrame(long, columns=NAMES).assign(
        epoch=times // 300, marker=np.where(times % 100, np.nan, 3)
    )
    assert read(frame.to_csv(index=False)).sensors == NAMES
    frame.loc[:600, "Cz"] = np.nan
    with pytest.raises(InputError, match="line 2 of 'Cz'"):
        read(frame.to_csv(index=False))


def test_fitted_columns_are_found_by_name(read):
    assert read(NAMED["time"], None, ("Pz", "Fz")).sensors == ["Pz", "Fz"]
    assert read(rows(), None, NAMES).sensors == ["column 1", "column 2", "column 3"]
    with pytest.raises(InputError, match="lacks: Oz"):
        read(NAMED["time"], None, ("Fz", "Cz", "Oz"))


def damaged(cell, line=5):
    lines = NAMED["commas"].splitlines(True)
    lines[line - 1] = f"1.5,{cell},2.5\n"
    return "".join(lines)


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (damaged(""), None, "no value, or NaN, at line 5 of 'Cz'"),
        (damaged("oops", 2), None, "'oops'.* at line 2 of 'Cz'"),
        (damaged("#DIV/0!"), None, "'#DIV/0!'.* at line 5"),
        (damaged("inf"), None, "'inf'.* at line 5"),
        (damaged("1,2"), None, "line 5"),
        (rows() + "1.5\n", None, "line 31"),
        (rows(form="({:.2f})").replace("-", ""), None, r"'\(5.03\)'.* at line 1"),
        (rows(";", np.round(30 * VALUES), "{:,.0f}"), None, "may group thousands"),
        (rows(values=[*VALUES, VALUES.sum(0)]), None, "Line 31 .* is the total"),
        (rows(values=VALUES.T), None, "transpose"),
        (rows().encode("utf-16"), None, "not UTF-8"),
        ("", None, "no columns of numbers"),
        ("Fz,Cz\n", None, "no columns of numbers"),
        (NAMED["commas"], "Fz,cz", "Unknown column 'cz'"),
        (NAMED["commas"], "2-4", "columns 1 to 3"),
        (NAMED["commas"], "1,Fz", "repeated: Fz"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_named(read, content, columns, message):
    with pytest.raises(InputError, match=message):
        read(content, columns)


def test_arrays(tmp_path, monkeypatch):
    path = tmp_path / "a.npy"
    np.save(path, np.c_[np.arange(30), VALUES].astype(">f8"))
    np.testing.assert_array_equal(tables.read(path).samples, VALUES)
    for array, message in [
        (VALUES.T, "transpose"),
        (VALUES + 0j, "real numbers"),
        (np.array([{}]), "Cannot read"),
    ]:
        np.save(path, array)
        with pytest.raises(InputError, match=message):
            tables.read(path)
    monkeypatch.setattr(tables, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        tables.read(path)


@given(exponent=st.floats(-20, 20))
def test_what_is_written_reads_back(tmp_path_factory, exponent):
    path, values = tmp_path_factory.mktemp("round") / "t.csv", np.float32(VALUES * 10**exponent)
    frames.write(path, pd.DataFrame(values, columns=NAMES))
    np.testing.assert_array_equal(np.float32(tables.read(path).samples), values)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    frames.write(tmp_path / "t.csv", pd.DataFrame({"=A1": [-1.5, 2], "label": ["@go", "rest"]}))
    assert (tmp_path / "t.csv").read_text() == "'=A1,label\n-1.5,'@go\n2.0,rest\n"
