"""Reading a CSV file of 50 MB takes at most 10 times what `pandas.read_csv` takes, in at most 1 GB.

Usage: python reading.py [MEGABYTES]. The files are generated. Each reader runs in a fresh process, whose peak memory
includes its imports, and what Epicurus reads is checked against what was written.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measure

MOST_TIMES_PANDAS = 10
MOST_GIGABYTES = 1
TRIAL_ROWS = 200
TOWNS = ["Braga", "Évora", "Faro", "Vila Real", "東京", "Zürich"]


def numbers(random, rows, columns=12):
    return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")


def wide(random, rows):
    return numbers(random, rows, 2000).round(4)


def bits(random, rows):
    return pd.DataFrame(random.integers(0, 2, (rows, 40))).add_prefix("x")


def mixed(random, rows):
    seconds = pd.to_timedelta(random.integers(0, 10**8, rows), unit="s")
    return pd.DataFrame(
        {
            "id": [f"C{row:08}" for row in range(rows)],
            "town": random.choice(TOWNS, rows),
            "day": pd.Timestamp("2020-01-01") + seconds.floor("D"),
            "seen": pd.Timestamp("2020-01-01") + seconds,
            "age": random.integers(18, 90, rows),
            "price": np.where(random.random(rows) < 0.05, np.nan, random.lognormal(7, 1, rows).round(2)),
            "sold": random.choice(["yes", "no"], rows),
        }
    )


CASES = {
    "Numbers": (numbers, {}),
    "Numbers in 2,000 columns": (wide, {}),
    "Zeros and ones": (bits, {}),
    "Words, dates and numbers": (mixed, {}),
    "The same, every cell quoted": (mixed, {"quoting": 1}),
    "The same, with decimal commas and the day first": (
        mixed,
        {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y %H:%M:%S"},
    ),
}


def summary(frame):
    """A number for each column, which any misreading would change."""
    totals = {}
    for name, column in frame.items():
        if column.dtype.kind == "M":
            totals[name] = (column - pd.Timestamp(0)).dt.total_seconds().sum()
        elif column.dtype.kind in "if":
            totals[name] = column.sum()
        else:
            totals[name] = column.nunique()
    return pd.Series(totals, dtype=float)


def write(name, path, megabytes):
    """Write a case's file, and return its summary."""
    make, settings = CASES[name]
    random = np.random.default_rng(0)
    trial = make(random, TRIAL_ROWS).to_csv(index=False, **settings).encode()
    frame = make(random, round(TRIAL_ROWS * megabytes * 1e6 / len(trial)))
    frame.to_csv(path, index=False, **settings)
    return summary(frame)


def writer(name, path, megabytes):
    return lambda: write(name, path, megabytes)


def ours(path):
    from epicurus import read_table

    return lambda: read_table(path), lambda table: summary(table.frame)


def theirs(path, settings):
    """pandas is told the separator and the decimal mark, and leaves dates as text."""
    told = {name: settings[name] for name in ("sep", "decimal") if name in settings}
    return lambda: pd.read_csv(path, **told), len


def main(megabytes):
    print("| File | Epicurus, s | pandas, s | Ratio | Epicurus, GB |\n|---|---|---|---|---|")
    too_costly = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (_, settings) in CASES.items():
            # Written in another process, since a child's peak memory starts from its parent's.
            written = measure(writer, name, path, megabytes, repeats=0).answer
            epicurus = measure(ours, path)
            pandas = measure(theirs, path, settings)
            # Memory is that of one call: a second call runs while the first one's table is still held.
            gigabytes = measure(ours, path, repeats=0).gigabytes
            pd.testing.assert_series_equal(epicurus.answer, written, rtol=1e-12)
            ratio = epicurus.seconds / pandas.seconds
            print(
                f"| {name} | {epicurus.seconds:.2f} | {pandas.seconds:.2f} | {ratio:.1f} | {gigabytes:.2f} |",
                flush=True,
            )
            if ratio > MOST_TIMES_PANDAS or gigabytes > MOST_GIGABYTES:
                too_costly.append(name)
    assert not too_costly, too_costly


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 50)
