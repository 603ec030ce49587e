"""From a column of text cells to numbers, dates or categories."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from epicurus.models.data.frames import listing
from epicurus.models.data.polarity import says_yes
from epicurus.models.errors import EpicurusError

GAPS = {"", "?"}
NOT_AVAILABLE = {"na", "n/a", "n.a", "#n/a", "nan", "null", "<na>", "nat", "\\n", "#div/0!", "#value!"}
"""Gaps among numbers, dates and yes/no answers. Among other words they are categories."""
NO_NUMBER = GAPS | NOT_AVAILABLE | {"none", "nil", "missing", "unknown", "-", "--", "–", "—", ".", ".."}

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    )
    for mark, group in (".,", ",.")
}
_WITH_UNIT = re.compile(r"^([+-]?[\d., ]*\d) ?((?:[^\W\d_]|°)(?:[^\W\d_]|/){0,7})$")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:[ t,]+\d{1,2}:\d\d.*)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_TIME}|\d{{4}}-(?:0[1-9]|1[0-2])")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d{{4}}|\d\d){_TIME}")
_NAMED = re.compile(rf"(?:\w+, )?(?:\d\d?\w*[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH}[- ](?:\d\d?\w*,? )?\d{{4}}){_TIME}")


def tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "").split())


def fold(cell: str) -> str:
    """A cell without the differences that typing makes: letter case, character width, a full stop after a word."""
    word = unicodedata.normalize("NFKC", tidy(cell)).casefold()
    return word[:-1] if word[-1:] == "." and word[-2:-1].isalpha() else word


def _bare(word: str) -> str:
    """A number without its currency or per cent sign, and with a plain minus."""
    word = re.sub(r'^="(.*)"$|^\'(.*)$', r"\1\2", word).replace("−", "-")
    word = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", word)
    return re.sub(r"^([+-]?)[$€£¥] ?(?=.)|(?<=\d) ?[%$€£¥]$", r"\1", word)


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number or a date."""
    word = _bare(fold(cell))
    return any(pattern.fullmatch(word) for pattern in (_WITH_UNIT, *_NUMBER.values(), _YEAR_FIRST, _YEAR_LAST, _NAMED))


@dataclass
class Column:
    """A column of a file, as its different cells and the position among them of each row's."""

    name: str
    cells: list[str]
    lines: list[int]
    notes: list[str] = field(default_factory=list)
    dayfirst: bool | None = None
    units: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.codes, distinct = pd.factorize(np.array(self.cells, dtype=object))
        self.distinct: list[str] = distinct.tolist()
        self._plain = self._plain_numbers()
        self.words = [] if self._plain is not None else [fold(cell) for cell in self.distinct]
        self.known = [i for i, word in enumerate(self.words) if word not in NO_NUMBER]
        bare = {i: _bare(self.words[i]) for i in self.known}
        units = Counter(match[2] for word in bare.values() if (match := _WITH_UNIT.fullmatch(word)))
        if len(units) == 1 and 2 * units.total() > len(bare) > 1:
            bare = {i: _WITH_UNIT.sub(r"\1", word) for i, word in bare.items()}
        elif units.total() > max(10, 0.9 * len(bare)) and len(units) < len(bare) / 4:
            self.units = list(units)
        self.readings = {
            mark: {
                i: float(re.sub(rf"[^\w+\-{mark}]", "", word).replace(",", "."))
                for i, word in bare.items()
                if pattern.fullmatch(word)
            }
            for mark, pattern in _NUMBER.items()
        }

    def _plain_numbers(self) -> np.ndarray | None:
        """The quick way, for a long column of numbers as programs write them."""
        if len(self.distinct) < 1000 or re.search(r"[^-+.\deE\n]", "\n".join(self.distinct)):
            return None
        numbers = pd.to_numeric(pd.Series(self.distinct).replace("", "nan"), errors="coerce").to_numpy(float)
        grouped = all(re.fullmatch(r"-?\d{1,3}(\.\d{3})?|", cell) for cell in self.distinct)
        if grouped or np.isnan(numbers).sum() > ("" in self.distinct):
            return None
        return np.array([float(cell or "nan") for cell in self.distinct])

    def marks(self) -> set[str]:
        """The decimal marks under which every cell is a number."""
        if self._plain is not None:
            return {"."} if (self._plain % 1 > 0).any() else {".", ","}
        return {mark for mark, reading in self.readings.items() if self.known and len(reading) == len(self.known)}

    def _complain(self, index: int, problem: str) -> EpicurusError:
        line = self.lines[int((self.codes == index).argmax())]
        return EpicurusError(f"line {line}, column {self.name!r}: {self.distinct[index].strip()!r} {problem}")

    def numbers(self, decimal: str | None, required: bool = False) -> pd.Series | None:
        """The column as numbers if it holds them. `decimal` settles cells like 1,234."""
        values, marks = self._plain, self.marks()
        if self.units:
            raise EpicurusError(
                f"column {self.name!r} mixes the units {listing(self.units)}: use one, or pass --categorical"
            )
        if values is None:
            mark = decimal if decimal in marks else max(self.readings, key=lambda mark: len(self.readings[mark]))
            reading = self.readings[mark]
            stray = [i for i in self.known if i not in reading]
            mostly = len(reading) > 10 and np.isin(self.codes, stray).mean() < 0.1
            if stray and (required or mostly):
                raise self._complain(stray[0], "is not a number like the others: correct it, or pass --categorical")
            if not marks and not required:
                return None
            for i in self.known if decimal is None and len(marks) > 1 else ():
                if self.readings["."][i] != self.readings[","][i]:
                    raise self._complain(i, "has a decimal mark or a thousands mark: pass --decimal . or --decimal ,")
            values = np.array([reading.get(i, np.nan) for i in range(len(self.distinct))], dtype=float)
        whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
        return pd.Series((values.astype(np.int64) if whole else values)[self.codes])

    def dates(self, dayfirst: bool | None, required: bool = False) -> pd.Series | None:
        """The column as dates if it holds them. `dayfirst` settles cells like 01/02/2024."""
        patterns = (_YEAR_FIRST, _YEAR_LAST, _NAMED)
        stray = [i for i in self.known if not any(pattern.fullmatch(self.words[i]) for pattern in patterns)]
        if not required and (not self.known or len(stray) > len(self.known) / 10):
            return None
        if stray or self._plain is not None:
            raise self._complain([*stray, 0][0], "is not a date like the others: correct it, or pass --categorical")
        parts = {i: match for i in self.known if (match := _YEAR_LAST.fullmatch(self.words[i]))}
        orders = {first for first in (True, False) if all(int(m[3 if first else 1]) <= 12 for m in parts.values())}
        unclear = [i for i, match in parts.items() if int(match[1]) != int(match[3])]
        if unclear and not orders:
            raise self._complain(unclear[0], "is among dates that put the day first and dates that put the month first")
        if unclear and len(orders) > 1 and dayfirst is None:
            raise self._complain(unclear[0], "may have the day or the month first: pass --day-first or --month-first")
        self.dayfirst = orders.pop() if len(orders) == 1 else dayfirst
        text = pd.Series([self.words[i].upper() for i in self.known], self.known, dtype=object)
        late = text.index.isin(parts)
        parsed = pd.concat(
            pd.to_datetime(text[rows], format="mixed", dayfirst=first, utc=True, errors="coerce")
            for rows, first in ((late, bool(self.dayfirst)), (~late, False))
        )
        if parsed.hasnans:
            raise self._complain(parsed.index[parsed.isna()][0], "is not a valid date")
        return pd.to_datetime(parsed, utc=True).dt.tz_localize(None).reindex(self.codes).reset_index(drop=True)

    def categories(self, spellings: list[str] | None = None) -> pd.Series:
        """The column as words, with one spelling for each: that in `spellings`, or else the most frequent."""
        cells = [tidy(cell) for cell in self.distinct]
        by_frequency = sorted(zip(-np.bincount(self.codes), cells))
        ranked = [*(spellings or ()), *(cell for _, cell in by_frequency)]
        words = set(map(fold, ranked)) - GAPS
        answers = words - NOT_AVAILABLE
        letters = [says_yes(word) for word in answers if len(word) == 1]
        yes_or_no = {says_yes(word) for word in answers} == {True, False} and len(set(letters)) == len(letters)

        # Among short codes the case may be the point, as in the genotypes AA, Aa and aa.
        codes = [cell for cell in set(ranked) if len(cell) <= 2 and says_yes(cell) is None]
        cased = any(len(cell) == 2 and cell.istitle() and cell.upper() in codes for cell in codes)
        cased = cased or (len({cell.casefold() for cell in codes}) > 12 and len(words) < len(set(ranked) - GAPS))

        def key(cell: str) -> object:
            word = fold(cell)
            if word in GAPS or (yes_or_no and word in NOT_AVAILABLE):
                return None
            return says_yes(word) if yes_or_no else cell if cased else word

        chosen = {key(cell): cell for cell in reversed(ranked)}
        values = [None if key(cell) is None else chosen[key(cell)] for cell in cells]
        changed = [f"{cell!r} as {value!r}" for cell, value in zip(cells, values) if value not in (None, cell)]
        if changed:
            self.notes.append(f"In {self.name}, read {', '.join(dict.fromkeys(changed[:4]))}")
        return pd.Series(np.array(values, dtype=object)[self.codes], dtype=object)
