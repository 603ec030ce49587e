"""Each format's own ways: encodings, quotation marks, ARFF, workbooks and Parquet."""

import datetime
import decimal
import gzip

import openpyxl
import pandas as pd
import pytest

import epicurus as ep


@pytest.fixture
def read(tmp_path):
    def run(content, name="table.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ep.read_table(tmp_path / name, **settings)

    return run


@pytest.mark.parametrize("word", ["≥65", "5 € off", "✓", "α", "−", "是", "Ã©"])
def test_valid_utf8_is_utf8(read, word):
    assert read("a,b\n" + f"{word},1\nx,2\ny,3\n" * 30).frame["a"].iloc[0] == word


def test_other_encodings(read):
    content = "город,b\nТверь,1\nОмск,2\n".encode("cp1251")
    assert "Windows-1252" in read(content).notes[1]
    assert read(content, encoding="cp1251").frame["город"].tolist() == ["Тверь", "Омск"]
    for encoding, message in [("utf-8", "not text in utf-8"), ("klingon", "no encoding 'klingon'")]:
        with pytest.raises(ep.EpicurusError, match=message):
            read(content, encoding=encoding)
    with pytest.raises(ep.EpicurusError, match="--encoding"):
        read("a,b\n東京、大阪,1\n".encode("shift_jis"))


def test_a_named_encoding_gives_way_to_utf8_alone(read):
    text = "town,b\nТверь,1\nОмск,2\n"
    assert read(text, encoding="cp1251").frame["town"].tolist() == ["Тверь", "Омск"]
    # These bytes are all below 128, and so are valid UTF-8 too.
    for encoding in ("utf-16-le", "iso-2022-jp"):
        assert read(text.encode(encoding), encoding=encoding).frame["town"].tolist() == ["Тверь", "Омск"]
    assert read("a,b\né,1\n".encode("latin-1"), encoding="latin-1").frame["a"].tolist() == ["é"]


def test_a_name_that_is_too_long():
    with pytest.raises(ep.EpicurusError, match="cannot read .*too long"):
        ep.read_table("x" * 300 + ".csv")


def test_lone_quotation_marks(read):
    text = 'a,b,c\n1,x,p\n2,",q\n3,",p\n4,y,q\n'
    assert read(text.replace(",", "\t")).frame["b"].to_dict() == {2: "x", 3: '"', 4: '"', 5: "y"}
    assert read('a\tb\tc\td\n1\t"\t"\tp\n2\tx\ty\tp\n').frame.loc[2].tolist() == [1, '"', '"', "p"]
    assert read('a\tb\n"Big" Jim\t1\n5" nail\t2\n').frame["a"].tolist() == ['"Big" Jim', '5" nail']
    for refused in (text, "A title\n" + text.replace(",", "\t")):
        with pytest.raises(ep.EpicurusError, match="line [34] has a quotation mark"):
            read(refused)


def test_a_cell_of_several_lines(read):
    table = read('text,ok\n"a, b\nc, d\ne, f",yes\nshort,no\n\nshort,no\n')
    assert table.frame["text"].to_dict() == {2: "a, b\nc, d\ne, f", 5: "short", 7: "short"}
    assert "lines 2 to 4" in table.notes[1]


def test_lines_are_counted_through_rows_of_other_widths(read):
    table = read('Title\n\na,b,c\n1,"x,y",2\n# note\n3,z\n\n5,z,6,,\n7,z,8')
    assert table.frame["a"].to_dict() == {4: 1, 6: 3, 8: 5, 9: 7}
    assert table.frame["b"].tolist() == ["x,y", "z", "z", "z"]


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("'dark, red','1','ripe'\n'dark, red','2','ripe'\n'blue','1','raw'\n", ["dark, red", 1, "ripe"]),
        ("town,n\n's Gravenhage,1\n't Zand,2\n", ["'s Gravenhage", 1]),
        ('a, b\n1, "x, y"\n2, z\n', [1, "x, y"]),
        ('18.0   8   307.5\t"a b"\n15.0   6   350.0\t"c d"\n 9.5   8   318.0\t"a b"\n', [18, 8, 307.5, "a b"]),
        ("size\tok\n1 234\tyes\n2 500\tno\n", [1234, "yes"]),
        ("| a | b |\n|---|---|\n| 1 | x |\n| 2 | y |\n", [1, "x"]),
        ('"a" "y"\n"1" 1.5 "u"\n"2" NA "v"\n"3" 3 "u"\n', [1, 1.5, "u"]),
        ("My data\n\nx y\n1.5 no\n2.5 yes\n", [1.5, "no"]),
        ("Doses\n\nx,y\n2,1.9\n1,\n3,3.1\n,4.2\n5,4.9\n", [2, 1.9]),
        ("Doses\nx,y\n31,5\n45,12\n27,7\n", [31, 5]),
        ("Doses\n31\t500\n45\t120\n27\t700\n", [31, 500]),
        ("flow\n1,5\n2,25\n3,5\n", [1.5]),
        ("town\nNew York\nSan José\n", ["New York"]),
        ("seen\n2024-01-05 10:00\n2024-01-06 11:00\n", [pd.Timestamp("2024-01-05 10:00")]),
    ],
)
def test_dialects(read, text, first_row):
    assert read(text).frame.iloc[0].tolist() == first_row


WEATHER = """% A comment
@RELATION the weather

@attribute\toutlook\t{sunny, 'light, rain', snow} % Declared, but never seen: snow
@attribute 'wind speed' integer
@attribute code {1,2}
@attribute remark string
@attribute seen date "dd/MM/yy HH:mm"
@attribute sent date
@DATA
sunny,1.5,1,'it\\'s 50%',"01/02/24 10:30",2024-02-01T10:30:00
% Another
'light, rain',?,2,?,?,?
{1 7, 3 x, 4 ?, 5 ?}
"""


def test_arff(read):
    frame = read(gzip.compress(WEATHER.encode()), "weather.arff.gz").frame
    moment = pd.Timestamp("2024-02-01 10:30")
    assert frame.loc[11].tolist() == ["sunny", 1.5, "1", "it's 50%", moment, moment]
    assert frame.loc[13].isna().tolist() == [False, True, False, True, True, True]
    assert frame.loc[14].tolist()[:4] == ["sunny", 7, "1", "x"]
    assert frame["outlook"].cat.categories.tolist() == ["sunny", "light, rain", "snow"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sunny,1.5", "fog,1.5", "line 11 has a value that its @attribute line does not declare"),
        ("1.5", "calm", "line 11 has a word"),
        ("?,2,?", "?,2", "line 13 does not have one value"),
        ("01/02/24", "31/02/24", "line 11, column 'seen'"),
        ("remark string", "remark relational", "line 7 declares a type"),
        ("@DATA", "", "no @data line"),
    ],
)
def test_a_fault_in_arff_is_named(read, old, new, message):
    with pytest.raises(ep.EpicurusError, match=message):
        read(WEATHER.replace(old, new), "weather.arff")


def save(path, rows, hidden=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    lookup = book.create_sheet("Lists")
    lookup.sheet_state = "hidden"
    for row in hidden:
        lookup.append(row)
    book.save(path)
    return path


def test_the_numbers_of_a_workbook_are_not_parsed(read, tmp_path):
    path = save(tmp_path / "t.xlsx", [["dose", "typed", "mixed"], [1.125, "2,5", "1,5"], [2.375, "3,75", 1.125]])
    expected = {"dose": [1.125, 2.375], "typed": [2.5, 3.75], "mixed": [1.5, 1.125]}
    assert ep.read_table(path).frame.to_dict("list") == expected
    training = read("dose;typed;mixed\n0,5;1,5;2,5\n1,5;2,5;3,5\n")
    assert ep.read_table(path, like=training).frame.to_dict("list") == expected


def test_a_percentage_is_a_fraction_in_every_format(read, tmp_path):
    text = "rate,ok\n5%,no\n45%,yes\n"
    path = save(tmp_path / "t.xlsx", [["rate", "ok"], [0.05, "no"], [0.45, "yes"]])
    mixed = save(tmp_path / "mixed.xlsx", [["rate", "ok"], [0.05, "no"], ["45%", "yes"]])
    for table in (ep.read_table(path, like=read(text)), read(text, like=ep.read_table(path)), ep.read_table(mixed)):
        assert table.frame["rate"].tolist() == [0.05, 0.45]
    whole = save(tmp_path / "t.xlsx", [["rate", "ok"], [5, "no"], [45, "yes"]])
    pd.DataFrame({"rate": [5, 45]}).to_parquet(tmp_path / "t.parquet")
    for refused in (whole, tmp_path / "t.parquet"):
        with pytest.raises(ep.EpicurusError, match="line [12].*among percentages"):
            ep.read_table(refused, like=read(text))
    with pytest.raises(ep.EpicurusError, match="line 2.*has a '%'"):
        read(text, like=ep.read_table(whole))


def test_the_names_in_a_workbook_may_be_dates_or_merged(tmp_path):
    path = save(tmp_path / "t.xlsx", [["town", datetime.date(2024, 1, 1)], ["Braga", 1.5], ["Faro", 2.5]])
    assert list(ep.read_table(path).frame) == ["town", "2024-01-01"]
    book = openpyxl.Workbook()
    for row in (["site", "before", None, "after"], [None, "h", "w", "h", "w"], ["a", 1, 2, 3, 4], ["b", 2, 3, 4, 5]):
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "D1:E1"):
        book.active.merge_cells(cells)
    book.save(path)
    first = ep.read_table(path).frame.loc[3].to_dict()
    assert first == {"site": "a", "before h": 1, "before w": 2, "after h": 3, "after w": 4}


def test_a_workbook_keeps_its_types(tmp_path):
    rows = [
        [True, datetime.time(8, 15), datetime.timedelta(hours=26), datetime.datetime(2024, 2, 1, 9)],
        [False, datetime.time(17, 0), datetime.timedelta(hours=2), datetime.datetime(9999, 12, 31)],
    ]
    frame = ep.read_table(save(tmp_path / "t.xlsx", [["ok", "at", "took", "day"], *rows])).frame
    assert frame.to_numpy().tolist() == rows
    assert [dtype.kind for dtype in frame.dtypes] == ["b", "O", "m", "M"]


def test_a_hidden_sheet_is_read_only_if_named(tmp_path):
    path = save(tmp_path / "t.xlsx", [["a", "b"], [1, 2]], hidden=[["code", "word"], [1, "one"]])
    assert list(ep.read_table(path).frame) == ["a", "b"]
    assert list(ep.read_table(path, sheet="Lists").frame) == ["code", "word"]


@pytest.fixture
def visits():
    days = pd.to_datetime(["2024-01-05", "2024-01-06", "2024-01-07"])
    return pd.DataFrame({"day": days, "site": ["a", "a", "b"], "year": [1, 2, 2], "flow": [1.125, 2.5, 3.0]})


def test_a_parquet_index_is_data(visits, tmp_path):
    path = tmp_path / "t.parquet"
    for saved in (visits.set_index(["day", "site"]), visits.set_index("day", drop=False), visits.set_axis([0, 1, 0])):
        saved.to_parquet(path)
        assert ep.read_table(path).frame.to_dict("list") == visits.to_dict("list")
    visits.set_axis([1871, 1872, 1875]).to_parquet(path)
    assert ep.read_table(path).frame["index"].tolist() == [1871, 1872, 1875]


def test_partitioned_parquet(visits, tmp_path):
    visits.assign(day=visits["day"].dt.date).to_parquet(tmp_path / "visits", partition_cols=["day", "site", "year"])
    frame = ep.read_table(tmp_path / "visits").frame
    assert list(frame.to_dict("list").items()) == list(visits.to_dict("list").items())
    assert frame["year"].dtype.kind == "i"


def test_parquet_lists_and_decimals(tmp_path):
    pd.DataFrame({"tags": [[1], [2, 3]], "price": [decimal.Decimal("1.125")] * 2}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ep.EpicurusError, match="'tags' holds lists"):
        ep.read_table(tmp_path / "t.parquet")
    frame = ep.read_table(tmp_path / "t.parquet", categorical=["tags"]).frame
    assert (frame["tags"].nunique(), frame["price"].dtype, frame["price"].sum()) == (2, float, 2.25)


def test_text_in_new_parquet_rows_follows_the_training_table(read, tmp_path):
    training = read("town,price,ok\nBraga,1.5,yes\nFaro,2,no\n")
    pd.DataFrame({"TOWN": ["faro"], "price": ["2.5"]}).to_parquet(tmp_path / "new.parquet")
    frame = ep.read_table(tmp_path / "new.parquet", like=training).frame
    assert frame.to_dict("list") == {"town": ["Faro"], "price": [2.5]}
