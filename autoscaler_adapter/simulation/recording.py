"""Follows a live cluster's pods, and writes them as a trace."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autoscaler_adapter.kube.store import PODS, Table
from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.frozen import Amounts, FrozenMap
from autoscaler_adapter.model.trace import COLUMNS, TracePod
from autoscaler_adapter.quantity import format_amount

_NOT_TEXT = re.compile(r"[^a-z]|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/][-/0-9]*$", re.I)
"""Matches a cell that a spreadsheet would take as a formula, a number or a date."""


@dataclass(slots=True)
class _Life:
    name: str
    appeared: float
    requests: Amounts
    bound: float | None = None
    ended: float | None = None


class Recording(Table[Pod]):
    """A table of pods for a Reflector to fill, which notes when each came, was bound and went."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(PODS, threading.Lock())
        self._clock = clock
        self._began: float | None = None
        self._lives: list[_Life] = []
        self._current: dict[str, _Life] = {}
        self._names = Counter[str]()

    def begin(self) -> None:
        """Starts the clock. The pods that are there already appear at 0."""
        self._began = self._clock()

    def trace(self) -> tuple[list[TracePod], int]:
        """Returns the pods that have had a node, cut off now, and how many others there were."""
        with self._lock:
            now = self._now()
            rows = [
                TracePod(life.name, life.appeared, (life.ended or now) - life.bound, life.requests)
                for life in self._lives
                if life.bound is not None
            ]
            return rows, len(self._lives) - len(rows)

    def _now(self) -> float:
        return 0.0 if self._began is None else self._clock() - self._began

    def _swap(self, key: str, old: Pod | None, new: Pod | None) -> bool:
        now = self._now()
        if key in self._current and not (old and new and old.uid == new.uid):
            self._current.pop(key).ended = now
        if new and not new.tied_to_node:
            requests = FrozenMap({name: amount for name, amount in new.spec.requests().items() if amount})
            if (life := self._current.get(key)) is None:
                # A StatefulSet's pod comes back under the same name.
                self._names[key] += 1
                name = key if self._names[key] == 1 else f"{key}#{self._names[key]}"
                life = self._current[key] = _Life(name, now, requests)
                self._lives.append(life)
            life.requests = requests
            if new.node_name and life.bound is None:
                life.bound = now
        return super()._swap(key, old, new)


def as_csv(rows: Sequence[TracePod]) -> str:
    """Returns the trace's text."""
    resources = [
        "cpu",
        "memory",
        *sorted({name for row in rows for name in row.requests} - {"cpu", "memory"}),
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*COLUMNS, *map(_as_text, resources)])
    for row in rows:
        amounts = (
            format_amount(name, row.requests[name]) if name in row.requests else "" for name in resources
        )
        writer.writerow([_as_text(row.name), round(row.start), max(round(row.seconds), 1), *amounts])
    return text.getvalue()


def _as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_TEXT.match(cell) else cell
