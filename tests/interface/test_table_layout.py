"""Which lines of a file are titles, names, examples and summaries."""

import pytest

import epicurus as ep

WORDS = "sky,play\nsun,yes\nrain,no\nsun,yes\n"
NUMBERS = "g,x,y\na,1,2\nb,2,4\na,6,12\nb,3,5\n"
SPECTRA = "0.1,0.2,0.5,yes\n0.3,0.1,0.2,no\n0.2,0.4,0.1,yes\n"


@pytest.fixture
def read(tmp_path):
    def run(text, **settings):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return ep.read_table(tmp_path / "table.csv", **settings).frame

    return run


@pytest.mark.parametrize(
    ("text", "names", "lines"),
    [
        ("Station,Braga\nYear,2024\n\n" + WORDS, "sky,play", [5, 6, 7]),
        ("Survey, spring 2024\n\n" + WORDS, "sky,play", [4, 5, 6]),
        ("Station:,Braga,\nYear:,2024,\n,,\n" + NUMBERS, "g,x,y", [5, 6, 7, 8]),
        (WORDS.replace("\n", "\n\n"), "sky,play", [3, 5, 7]),
        ("name,town\n\nAnn,Braga\nBob,Faro\nCy,Faro\n", "name,town", [3, 4, 5]),
        ("dose,wait\n\nmg,h\n1,2\n3,4\n", "dose,wait", [4, 5]),
        ("400,410,420,class\n" + SPECTRA, "400,410,420,class", [2, 3, 4]),
        ("country,2019,2020\nPT,1.5,2.5\nES,2.2,3.3\n", "country,2019,2020", [2, 3]),
        ("Ann,2019,2020\nBob,2001,2005\nCy,1999,2010\n", "column 1,column 2,column 3", [1, 2, 3]),
        ("g,before,,after,\n,h,w,h,w\na,1,2,3,4\nb,2,3,4,5\n", "g,before h,before w,after h,after w", [3, 4]),
        ("town,size,sold\nBraga,,\nFaro,big,yes\nPorto,small,no\n", "town,size,sold", [2, 3, 4]),
        ("x,colour,n\n,pink,\n1.5,blue,13\n2.5,red,49\n", "x,colour,n", [2, 3, 4]),
        (NUMBERS + "\nMean,3,5.75\nSD,2.16,4.35\n", "g,x,y", [2, 3, 4, 5]),
        (NUMBERS + "Min,1,2\nMax,6,12\n", "g,x,y", [2, 3, 4, 5]),
        (NUMBERS + "Max,4,7\nTotal,16,30\n", "g,x,y", [2, 3, 4, 5, 6]),
        (NUMBERS + "SD,4,7\n", "g,x,y", [2, 3, 4, 5, 6]),
        (NUMBERS + ",12,23\n", "g,x,y", [2, 3, 4, 5]),
        (NUMBERS + ",12,24\n", "g,x,y", [2, 3, 4, 5, 6]),
        ("x,y\n1,2\n2,4\n3,6\n", "x,y", [2, 3, 4]),
    ],
)
def test_the_names_and_the_examples(read, text, names, lines):
    frame = read(text)
    assert list(frame) == names.split(",")
    assert frame.index.tolist() == lines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("400,415,490,class\n" + SPECTRA, "line 1 could be column names or data.*--header"),
        ("country,2019\nPT,1.5\nES,2.2\n", "line 1 could be column names or data.*--header"),
        ("g,x\na,1\nb,2\n\nc,oops\nd,4\ne,1\n", "line 1 and line 5 could each be the header"),
        ("Survey, spring\nsky,play\n" + "sun,yes\nrain,no\n" * 3, "line 2 could be column names or data"),
        ("g,x\na,1\nb,2\na,6\n,9\n", "line 5 could be an example or the total"),
    ],
)
def test_a_doubtful_line_is_named(read, text, message):
    with pytest.raises(ep.EpicurusError, match=message):
        read(text)
