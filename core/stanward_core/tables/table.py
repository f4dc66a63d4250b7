"""The table that every family reads, with its account of rows."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.errors import InputError
from stanward_core.results import Change, DataReport, Dropped
from stanward_core.tables.cells import MISSING, MISSING_NUMBER, factorise, is_missing, name_key, spell_out
from stanward_core.tables.describe import describe, mostly_numbers
from stanward_core.tables.numbers import Numbers
from stanward_core.tables.source import Source, check_size

Words = Callable[[str], float | None]

_AMBIGUOUS = (
    "this number has one comma or point and then three digits, which could be decimals or thousands. "
    "Save the file without thousands separators, or with more or fewer decimals."
)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Immutable. Column names are matched ignoring letter case and stray spaces."""

    source: Source
    index: Ints
    """Which of the source's rows these are."""
    dropped: list[Dropped] = field(default_factory=list)
    blanked: dict[str, Flags] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, dropped: Iterable[Dropped] = ()) -> "Table":
        return cls(source, np.arange(len(source.rows)), list(dropped))

    @property
    def columns(self) -> list[str]:
        return list(self.source.cells)

    @property
    def height(self) -> int:
        return len(self.index)

    @property
    def rows(self) -> Ints:
        """Each row's number as the user sees it: in a spreadsheet, or from 1 among JSON or Parquet rows."""
        return self.source.rows[self.index]

    @property
    def rows_read(self) -> int:
        return self.height + sum(entry.rows for entry in self.dropped)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The cells as they were written."""
        return pl.DataFrame({name: self.cells(name) for name in self.columns})

    def cells(self, column: str) -> pl.Series:
        """One column of `frame`, under a neutral name."""
        name = self.name(column)
        cells = self.source.cells[name]
        if not self._is_whole:
            cells = cells.gather(self.index)
        if name in self.blanked:
            cells = cells.clone().scatter(np.flatnonzero(self.blanked[name]), None)
        return cells

    def describe(self) -> list[dict[str, str | int]]:
        return describe({name: self.cells(name) for name in self.columns})

    def has(self, column: str) -> bool:
        return column in self.source.cells or name_key(column) in self.source.names

    def name(self, column: str) -> str:
        """The column's name as the file has it."""
        if column in self.source.cells:
            return column
        names = self.source.names
        if (key := name_key(column)) in names:
            return names[key]
        # In a file with no header the names are a patient's values, so only a near miss is quoted.
        close = difflib.get_close_matches(key, names, n=1, cutoff=0.7)
        hint = f" Did you mean '{names[close[0]]}'?" if close else ""
        raise InputError(f"The data has no column '{column}'.{hint}", column=column)

    def is_numeric(self, column: str) -> bool:
        """Whether most filled cells are numbers. A slip in one cell does not make a column categorical."""
        return mostly_numbers(self.source.cells[self.name(column)])

    def numbers(self, column: str, *, words: Words | None = None) -> Floats:
        """NaN where missing. `words` reads a cell that is neither a number nor missing; None refuses it."""
        name = self.name(column)
        read = self._numbers(name)
        if not read.unread.any():
            return read.values
        self.refuse(read.ambiguous, name, _AMBIGUOUS)
        where = np.flatnonzero(read.unread)
        texts, codes = factorise(self.source.cells[name].gather(self.index[where]))
        meanings = [_meaning(text, words) for text in texts]
        refused = np.zeros(self.height, dtype=bool)
        refused[where] = np.array([meaning is None for meaning in meanings])[codes]
        self.refuse(refused, name, "expected a finite number.")
        read.values[where] = np.array(meanings, dtype=np.float64)[codes]
        return read.values

    def loose_numbers(self, column: str) -> Floats:
        """NaN wherever a cell is no number."""
        return self._numbers(self.name(column)).values

    def codes(self, column: str) -> tuple[list[str], Ints]:
        """Sorted texts as written, and each row's index into them (-1 where empty). Some may be unused."""
        name = self.name(column)
        texts, codes = self.source.texts(name)
        codes = codes[self.index]
        if name in self.blanked:
            codes[self.blanked[name]] = -1
        return texts, codes

    def text(self, column: str) -> pl.Series:
        """As written, trimmed; null where empty. `NA` stays text."""
        return spell_out(*self.codes(column))

    def ids(self, column: str) -> tuple[list[str], Ints]:
        """The sorted patient ids, and each row's index into them. A row with no id is refused."""
        texts, codes = self.codes(column)
        self.refuse(codes < 0, column, "the patient id is empty.")
        absent = [code for code, text in enumerate(texts) if text.casefold() in MISSING]
        # Among initials or names, NA and Nan are people. Among other ids, they stand for a lost one.
        if absent and not all(text.isalpha() for text in texts):
            self.refuse(np.isin(codes, absent), column, "the patient id is a mark for a missing value.")
        return compact(texts, codes)

    def categories(self, column: str) -> pl.Series:
        """Null where missing. Spellings with one `category_key` come back as one."""
        name = self.name(column)
        return spell_out(self.source.categories(name), self.codes(name)[1])

    def take(self, indices: Ints | Sequence[int]) -> "Table":
        """Reorder or subset. Rows left out are not counted as read: use `drop` to account for them."""
        chosen = np.asarray(indices) if len(indices) else np.zeros(0, dtype=np.int64)
        blanked = {name: mask[chosen] for name, mask in self.blanked.items()}
        return Table(self.source, self.index[chosen], self.dropped, blanked)

    def part(self, indices: Ints | Sequence[int]) -> "Table":
        """Those rows as a dataset of their own, with nothing dropped. They keep their row numbers."""
        return replace(self.take(indices), dropped=[])

    def drop(self, mask: Flags, reason: str) -> "Table":
        mask = np.asarray(mask, dtype=bool)
        if not mask.any():
            return self
        return self.take(np.flatnonzero(~mask)).count_dropped(int(mask.sum()), reason)

    def count_dropped(self, rows: int, reason: str) -> "Table":
        """Account for rows that were read but are not in the table."""
        counts = {entry.reason: entry.rows for entry in self.dropped}
        counts[reason] = counts.get(reason, 0) + rows
        return replace(self, dropped=[Dropped(reason=why, rows=n) for why, n in counts.items() if n])

    def blank(self, columns: Iterable[str], mask: Flags) -> "Table":
        blanked = dict(self.blanked)
        for name in map(self.name, columns):
            blanked[name] = np.asarray(mask, dtype=bool) | blanked.get(name, False)
        return replace(self, blanked=blanked)

    def stack(self, columns: Sequence[str], into: str, labels: pl.Series) -> "Table":
        """A row for each cell of `columns`, which goes in `into` beside that column's entry in `labels`."""
        names = [self.name(column) for column in columns]
        kept = [name for name in self.columns if name not in names]
        check_size(self.height * len(names), len(kept) + 2)
        parts = [self.cells(name) for name in names]
        pointed = [name for name in kept if name in self.source.pointed]
        if any(part.dtype == pl.Float64 for part in parts) or set(names) & set(self.source.pointed):
            pointed.append(into)
        if len({part.dtype for part in parts}) > 1:
            parts = [self.text(name) for name in names]
        again = np.tile(np.arange(self.height), len(names))
        cells = {name: self.cells(name).gather(again) for name in kept}
        cells[labels.name] = labels.gather(np.repeat(np.arange(len(names)), self.height))
        cells[into] = pl.concat(parts, rechunk=True)
        source = Source(
            cells, self.rows[again], self.source.separator, self.source.marks(), pointed, (into, names)
        )
        return Table.of(source, self.dropped)

    def refuse(self, mask: Flags, column: str, detail: str) -> None:
        """Raise an InputError that names the file's first row where `mask` is true, if there is one."""
        where = self.index[np.asarray(mask, dtype=bool)]
        if not len(where):
            return
        rows = self.source.rows
        first = where[np.lexsort((where, rows[where]))[0]]
        name = self.name(column) if self.has(column) else column
        if self.source.stacked and name == self.source.stacked[0]:
            parts = self.source.stacked[1]
            name = parts[first * len(parts) // len(rows)]
        others = f" (and {len(where) - 1:,} more)" if len(where) > 1 else ""
        row = int(rows[first])
        raise InputError(f"Column '{name}', row {row}{others}: {detail}", column=name, row=row)

    def report(
        self, patients: int, changes: Iterable[Change] = (), time_origin: str | None = None
    ) -> DataReport:
        return DataReport(
            rows_read=self.rows_read,
            rows_used=self.height,
            patients=patients,
            dropped=self.dropped,
            changes=list(changes),
            time_origin=time_origin,
        )

    @cached_property
    def _is_whole(self) -> bool:
        return np.array_equal(self.index, np.arange(len(self.source.rows)))

    def _numbers(self, name: str) -> Numbers:
        read = self.source.numbers(name).take(self.index)
        if (mask := self.blanked.get(name)) is not None:
            read.values[mask] = np.nan
            read.unread[mask] = read.ambiguous[mask] = False
        return read


def compact(labels: list[str], codes: Ints) -> tuple[list[str], Ints]:
    """Without the labels that no code refers to."""
    used = np.bincount(codes, minlength=len(labels)) > 0
    if used.all():
        return labels, codes
    return [labels[code] for code in np.flatnonzero(used)], (np.cumsum(used) - 1)[codes]


def _meaning(text: str, words: Words | None) -> float | None:
    if is_missing(text):
        return np.nan
    meaning = words(text) if words else None
    return np.nan if meaning is None and text.casefold() in MISSING_NUMBER else meaning
