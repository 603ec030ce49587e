"""A generated frame that pandas writes, in any format, reads back equal."""

import datetime

import numpy as np
import pandas as pd
import pytest

import epicurus as ep

ALPHABETS = ["bcdghkm", "éñçøßã", "бвгджз", "αβγδελ", "東京大阪学", "가나다라마", "ابتثجح", "कखगघच", "≥€✓−😀"]
AWKWARD = [", ", "; ", ' "', "'", "|", "\n", " "]
ZONES = ["UTC", "Asia/Tokyo", "Asia/Kolkata", "Europe/Paris", "America/Toronto", "Australia/Melbourne"]


def word(random):
    letters = list(random.choice(ALPHABETS))
    start, end = ("".join(random.choice(letters, random.integers(3, 6))) for _ in range(2))
    return start + random.choice(AWKWARD) + end if random.random() < 0.4 else start


def moments(random, rows, first, last, step):
    low, high = (np.datetime64(end, step).astype(np.int64) for end in (first, last))
    return pd.Series(random.integers(low, high, rows).astype(f"M8[{step}]").astype("M8[us]"))


def generated(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(6, 40)
    recent = moments(random, rows, "2010-01-01", "2024-01-01", random.choice(["m", "s", "ms"]))
    columns = {
        "words": pd.Series(random.choice([word(random) for _ in range(3)], rows), dtype=object),
        "whole": pd.Series(random.integers(-(10 ** random.integers(1, 15)), 10**6, rows)),
        "any size": pd.Series(random.normal(size=rows) * 10.0 ** random.integers(-200, 200, rows)),
        "like thousands": pd.Series(random.integers(1000, 999_999, rows) / 1000),
        "days": moments(random, rows, "1901-01-01", "9999-12-31", "D"),
        "moments": recent,
        "zoned": recent.dt.tz_localize("UTC").dt.tz_convert(str(random.choice(ZONES))),
        "durations": pd.Series(random.integers(-9999, 9999, rows).astype(f"m8[{random.choice(['D', 'm', 'ms'])}]")),
        "periods": recent.dt.to_period(str(random.choice(["M", "Q", "W"]))),
        "times": recent.dt.time,
    }
    frame = pd.DataFrame({kind: columns[kind] for kind in random.permutation(list(columns))})
    for kind in random.choice(list(columns), 4):
        frame[kind] = frame[kind].where(~frame.index.isin(random.choice(rows, 2)))
    names = {kind: f"{word(random).splitlines()[0].strip()} {kind}" for kind in frame}
    return frame, names


def write_workbook(frame, path):
    """Excel has no zones or periods, and pandas writes a duration as a bare number, so people write these as text."""
    as_text = [name for name in frame if name.endswith(("zoned", "durations", "periods"))]
    texts = {name: frame[name].astype(object).map(str, na_action="ignore") for name in as_text}
    frame.assign(**texts).to_excel(path, index=False)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="?"),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16"),
    "xlsx": write_workbook,
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("seed", range(12))
def test_a_frame_reads_back_equal(seed, suffix, tmp_path):
    frame, names = generated(seed)
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](frame.rename(columns=names), path)
    table = ep.read_table(path)
    assert list(table.frame) == list(names.values())
    for kind, name in names.items():
        written, read = frame[kind], table.frame[name]
        assert read.isna().tolist() == written.isna().tolist(), kind
        expected = written.dropna().tolist()
        if suffix == "xlsx" and kind == "any size":
            expected = pytest.approx(expected, rel=1e-15, abs=0)  # A workbook is written with 16 digits.
        assert read.dropna().tolist() == expected, kind
        if kind == "zoned":
            assert list(map(str, read)) == list(map(str, written))
    pd.testing.assert_frame_equal(ep.read_table(path, like=table).frame, table.frame)


TITLES = [
    [["My data"]],
    [["My data"], []],
    [["Survey", " spring 2024"], []],
    [["Station", "Braga"], ["Year", "2024"], []],
    [["Station:", "Braga"], ["Observer:", "Ana"], []],
    [["Trial"], [], ["Braga", "Faro", "Porto", "Évora", "Beja", "Viseu"], []],
]


def with_missing_values(random):
    """A narrow table. Any cell may be missing, and the first and the last row often have only one value."""
    rows = random.integers(12, 30)
    columns = {
        "dose": random.normal(5, 1, rows).round(2),
        "x": random.integers(1, 99, rows).astype(float),
        "y": random.integers(100, 999, rows).astype(float),
        "cured": random.choice(["yes", "no"], rows),
        "town": ["Braga", *random.choice(["Faro", "Porto"], rows - 2), "Beja"],
    }
    frame = pd.DataFrame(columns)[random.choice(list(columns), random.integers(2, 6), replace=False)]
    missing = random.random(frame.shape) < 0.15
    missing[[0, -1]] |= random.random((2, 1)) < 0.5
    missing[np.arange(rows), random.integers(frame.shape[1], size=rows)] = False
    return frame.mask(missing)


@pytest.mark.parametrize("separator", [",", "\t", ";", "workbook"])
@pytest.mark.parametrize("seed", range(24))
def test_titles_and_missing_values_change_nothing(seed, separator, tmp_path):
    random = np.random.default_rng(seed)
    frame = with_missing_values(random)
    titles = TITLES[seed % len(TITLES)]
    if separator == "workbook":
        path = tmp_path / "table.xlsx"
        with pd.ExcelWriter(path) as book:
            pd.DataFrame([dict(enumerate(cells)) for cells in titles]).to_excel(book, header=False, index=False)
            frame.to_excel(book, index=False, startrow=len(titles))
    else:
        path = tmp_path / "table.csv"
        width = random.choice([0, frame.shape[1]])  # A spreadsheet pads its titles.
        above = "".join(separator.join(cells + [""] * (width - len(cells))) + "\n" for cells in titles)
        table = frame.to_csv(index=False, sep=separator, float_format="%g", decimal="," if separator == ";" else ".")
        path.write_text(above + table, encoding="utf-8")
    read = ep.read_table(path).frame
    expected = frame.set_axis(frame.index + len(titles) + 2)
    assert read.astype(object).fillna("").to_dict() == expected.astype(object).fillna("").to_dict()


def test_integers_keep_every_digit(tmp_path):
    numbers = [2**63 - 1, 2**53 + 1, -(2**53) - 1]
    frame = pd.DataFrame({"full": [*numbers, 0], "holed": pd.array([*numbers, None]), "at": datetime.time(8, 15)})
    frame.to_csv(tmp_path / "table.csv", index=False)
    pd.testing.assert_frame_equal(ep.read_table(tmp_path / "table.csv").frame.reset_index(drop=True), frame)
