"""Files as people save them."""

import gzip

import openpyxl
import pandas as pd
import pytest

import epicurus as ep

CLEAN = """town,price,seen,sold
Évora,1200.5,2024-01-13,yes
Braga,980.25,2024-02-01,no
Évora,,2024-02-20,yes
Braga,15000,2024-03-05,no
Évora,7.5,2024-04-30,yes
"""
HEAD, *BODY = CLEAN.splitlines()


@pytest.fixture
def read(tmp_path):
    def run(content, name="table.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ep.read_table(tmp_path / name, **settings)

    return run


def same(table, other):
    pd.testing.assert_frame_equal(table.frame.reset_index(drop=True), other.frame.reset_index(drop=True))


def test_a_clean_file(read):
    frame = read(CLEAN).frame
    assert frame.index.tolist() == [2, 3, 4, 5, 6]
    assert frame["price"].tolist() == pytest.approx([1200.5, 980.25, float("nan"), 15000, 7.5], nan_ok=True)
    assert frame.loc[3].tolist() == ["Braga", 980.25, pd.Timestamp(2024, 2, 1), "no"]


def day_first(text):
    return pd.Series([text]).str.replace(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", regex=True)[0]


VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("15000", "15.000"),
    "thousands and currency": CLEAN.replace("15000", '"$15,000"').replace("1200.5", '"$1,200.50"'),
    "units": CLEAN.replace("5,2024", "5 kg,2024").replace("15000", "15000 kg"),
    "bare carriage returns": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "title": "Sales, spring\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN + ",,,\n ,,,\nSource: our own,,,\n",
    "comments": "# made by hand\n" + CLEAN.replace("Braga,15", "# checked\nBraga,15"),
    "totals": CLEAN + "Total,17188.25,,\n",
    "repeated header": "\n".join([HEAD, *BODY[:2], HEAD, *BODY[2:]]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("Évora,7.5", "ÉVORA,7.5").replace("30,yes", "30,Y"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "day first": day_first(CLEAN),
    "month names": CLEAN.replace("2024-02-01", "1 Feb 2024").replace("2024-03-05", '"March 5, 2024"'),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, name):
    same(read(VARIANTS[name]), read(CLEAN))


def test_other_formats(read, tmp_path):
    clean = read(CLEAN)
    same(read(gzip.compress(CLEAN.encode()), "table.csv.gz"), clean)
    clean.frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    same(ep.read_table(tmp_path / "t.xlsx"), clean)
    clean.frame.to_parquet(tmp_path / "t.parquet")
    assert ep.read_table(tmp_path / "t.parquet").frame["price"].sum() == 17188.25


def test_workbooks_with_merged_cells_and_several_tables(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Other")):
        for row in (["kind", "ok"], ["a", "yes"], [None, "no"], ["b", "no"]):
            sheet.append(row)
        sheet.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ep.EpicurusError, match="--sheet"):
        ep.read_table(tmp_path / "t.xlsx")
    assert ep.read_table(tmp_path / "t.xlsx", sheet="Other").frame["kind"].tolist() == ["a", "a", "b"]


def test_headers(read):
    assert read("\n".join(BODY)).frame.shape == (5, 4)
    assert list(read("\n".join([HEAD, ",asked,,", *BODY])).frame)[1] == "price asked"
    assert read("\n".join(["where,what,when,end", HEAD, *BODY])).frame["what price"].sum() == 17188.25
    table = read("\n".join([HEAD, ",,,", ",,,out", *BODY]))
    same(table, read(CLEAN))
    assert "line 3" in table.notes[1]
    assert read("a,b\n" + "r1,u,v\nr2,u,w\nr3,x,w\n").without().frame.to_dict("list") == {
        "a": list("uux"),
        "b": list("vww"),
    }


def test_none_and_na_can_be_categories(read):
    frame = read("crowd,region,gene,ok\nNone,NA,AA,yes\nFull,EU,Aa,no\n?,NA,aa,N/A\n").frame
    assert frame.to_dict("list") == {
        "crowd": ["None", "Full", None],
        "region": ["NA", "EU", "NA"],
        "gene": ["AA", "Aa", "aa"],
        "ok": ["yes", "no", None],
    }


@pytest.mark.parametrize(
    ("content", "message", "setting"),
    [
        ("a;b\n1,234;x\n987;y\n", "line 2.*'1,234'.*--decimal", {"decimal": ","}),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", "line 2.*--day-first", {"dayfirst": True}),
        ("a,b\n" + "".join(f"{i},x\n" for i in range(20)) + "12O,x\n", "line 22.*'12O'", {"categorical": ["a"]}),
        ("name,1,2\nu,5,6\nv,7,8\n".replace("u,", "3,").replace("v,", "4,"), "--header", {"header": True}),
        ("a,b\nu,v\nu,v,w\nx,v\n", "line 3 has 3 cells", None),
        ('a,b\n"u,v\nu,v\nu,v\nx,v\n', "line 2.*quotation mark", None),
        ("a,a\nu,v\n", "two columns are called 'a'", None),
        ("a,b\n" + "".join(f"{i} {'kg' if i % 2 else 'g'},x\n" for i in range(20)), "mixes the units", None),
        ("\n,,\n", "empty", None),
        (bytes(range(256)), "not text", None),
    ],
)
def test_what_is_ambiguous_is_named(read, content, message, setting):
    with pytest.raises(ep.EpicurusError, match=message):
        read(content)
    if setting:
        assert len(read(content, **setting).frame) >= 2


@pytest.mark.parametrize(
    ("name", "values", "identifies"),
    [
        ("", "1 2 3 4 5", True),
        ("Example", "first second third fourth fifth", True),
        ("code", "D1 D2 D3 D4 D5", True),
        ("patient_id", "907 14 33 5 2", True),
        ("colour", "red green blue pink grey", False),
        ("age", "31 45 27 60 52", False),
    ],
)
def test_row_ids_are_set_aside(read, name, values, identifies):
    table = read("\n".join(f"{first},{line}" for first, line in zip([name, *values.split()], [HEAD, *BODY])))
    x, _, notes = table.split()
    assert x.shape[1] == 4 - identifies
    assert any("identifies" in note for note in notes) == identifies
    assert table.split(keep=[table.frame.columns[0]])[0].shape[1] == 4


def test_a_label_after_the_row_id_is_ambiguous(read):
    table = read("id,won,wind\n1,yes,weak\n2,no,strong\n3,no,weak\n")
    with pytest.raises(ep.EpicurusError, match="'won'.*--target"):
        table.split()
    assert table.split("WON")[1].tolist() == ["yes", "no", "no"]


def test_rows_without_a_label_are_reported(read):
    _, y, notes = read("a,b\nu,1\nv,\nu,0\n").split()
    assert y.tolist() == [1, 0]
    assert "line 3" in notes[-1]


def test_new_rows_take_the_training_types_and_spellings(read):
    training = read("doors,town,ok\n2,Braga,yes\n5more,Faro,no\n2,Faro,no\n")
    assert read("TOWN,Doors\nbraga,2\n", like=training).frame.to_dict("list") == {"town": ["Braga"], "doors": ["2"]}
