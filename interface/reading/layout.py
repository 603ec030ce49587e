"""Finding the table among a file's rows: titles above it, its header, and notes below it."""

import re
from collections import Counter
from collections.abc import Collection

from epicurus.models.errors import EpicurusError

from .cells import NO_NUMBER, fold, looks_numeric
from .formats import Row

_TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum|average|mean", re.IGNORECASE)


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


class Layout:
    """`names` is None if there is no header. `body` is padded to `width`; `notes` say what was set aside."""

    def __init__(self, rows: list[Row], header: bool | None, known: Collection[str] = ()) -> None:
        self.notes: list[str] = []
        self.body = [row for row in rows if "".join(row[1]).strip()]
        if not self.body:
            raise EpicurusError("the file is empty")
        sample = [cells for _, cells in self.body[:2000]]
        usual = max(Counter(map(len, sample[::-1])).items(), key=lambda item: (item[1], item[0]))[0]
        self._set_aside("comment", [row for row in self.body if row[1][0][:1] == "#" and len(row[1]) != usual])
        later = sample[len(sample) // 2 :]
        self.used = len({j for cells in later if len(cells) <= usual for j, cell in enumerate(cells) if cell.strip()})
        self._skip_titles(known)
        self.names = self._take_header() if (self._has_header(known) if header is None else header) else None
        self._skip_footers()
        self.width = self._fit_width(usual)

    def _set_aside(self, what: str, rows: list[Row]) -> None:
        lines = {line for line, _ in rows}
        if rows:
            text = " ".join(" ".join(rows[0][1]).split())[:40]
            more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
            self.notes.append(f"Set aside line {rows[0][0]}{more} as {what}: {text!r}")
            self.body = [row for row in self.body if row[0] not in lines]

    def _votes(self, position: int) -> tuple[int, int]:
        """How many cells of a row look like the values below them, and how many are text above numbers."""
        alike = unlike = 0
        row = self.body[position][1]
        below = [cells for _, cells in self.body[position + 1 : position + 500] if cells != row]
        for j, cell in enumerate(row):
            column = [fold(cells[j]) for cells in below if j < len(cells) and cells[j].strip()]
            numeric = sum(map(looks_numeric, column)) > 0.8 * len(column)
            if cell.strip() and (
                fold(cell) in column or (numeric and (looks_numeric(cell) or fold(cell) in NO_NUMBER))
            ):
                alike += 1
            elif cell.strip() and numeric:
                unlike += 1
        return alike, unlike

    def _skip_titles(self, known: Collection[str]) -> None:
        top = self.body[:50]
        start = next((i for i, (_, cells) in enumerate(top) if 2 * _filled(cells) > self.used), 0)
        for i in range(start + 1, min(start + 8, len(top) - 1)):
            if any(_filled(cells) >= self.used - (not cells[0].strip()) for _, cells in top[start:i]):
                break
            if _filled(top[i][1]) >= self.used and not self._votes(i)[0]:
                start = i
        named = [i for i, (_, cells) in enumerate(top) if known and set(known) <= set(map(fold, cells))]
        self._set_aside("a title", top[: named[0] if named else start])

    def _has_header(self, known: Collection[str]) -> bool:
        line, cells = self.body[0]
        if known and 2 * sum(fold(cell) in known for cell in cells) >= min(len(known), len(cells)):
            return True
        alike, unlike = self._votes(0)
        counting = [cell.strip() for cell in cells if cell.strip()] == list(map(str, range(_filled(cells))))
        if 3 * alike <= _filled(cells) or (counting and len(cells) > 2):
            return True
        if 2 * alike >= _filled(cells) and not unlike:
            return False
        raise EpicurusError(f"line {line} could be column names or data: say which with --header or --no-header")

    def _take_header(self) -> list[str]:
        line, cells = self.body.pop(0)
        names = [" ".join(cell.split()) for cell in cells]
        self._set_aside("a repeat of the header", [row for row in self.body if row[1] == cells])
        while len(self.body) > 1 and self._continues(names):
            below, more = self.body[0]
            if below == line + 1:
                names = [
                    " ".join(dict.fromkeys([name, " ".join(part.split())])).strip() for name, part in zip(names, more)
                ]
                self.notes.append(f"Read line {below} as the second line of the header")
                line = self.body.pop(0)[0]
            else:
                self._set_aside("a stray piece of the header", self.body[:1])
        return names

    def _continues(self, names: list[str]) -> bool:
        """Whether the next row has no value of its columns, and is mostly empty or mostly words above numbers."""
        cells, (alike, unlike) = self.body[0][1], self._votes(0)
        new = [cell for cell, name in zip(cells, names) if cell.strip() != name]
        return len(cells) == len(names) and not alike and (2 * _filled(new) < self.used or unlike > 1)

    def _skip_footers(self) -> None:
        end = len(self.body)
        seen = {fold(cells[0]) for _, cells in self.body[: max(end - 10, end // 2)][:5000]}
        while end > 1:
            cells = self.body[end - 1][1]
            first = next(cell.strip() for cell in cells if cell.strip())
            lone = self.used > 1 and _filled(cells) == 1 and not looks_numeric(first)
            total = _TOTAL.fullmatch(first) and all(map(looks_numeric, filter(str.strip, cells[1:])))
            if not (lone or total) or fold(first) in seen:
                break
            end -= 1
        self._set_aside("a note below the table", self.body[end:])

    def _fit_width(self, usual: int) -> int:
        if self.names and self.body and all(len(cells) == len(self.names) + 1 and cells[-1] for _, cells in self.body):
            self.names.insert(0, "")  # R leaves the column of row names without a name.
        width, short = usual if self.names is None else len(self.names), []
        for line, cells in self.body:
            if len(cells) > width and _filled(cells[width:]):
                raise EpicurusError(
                    f"line {line} has {len(cells)} cells, but the table has {width} columns: "
                    "put quotation marks around a value that contains the separator"
                )
            if len(cells) != width:
                short += [line] * (len(cells) < width and (self.names is None or any(self.names[len(cells) :])))
                cells[:] = (cells + [""] * width)[:width]
        if short:
            self.notes.append(f"Read the end of line {short[0]} as missing values ({len(short)} short in all)")
        return width
