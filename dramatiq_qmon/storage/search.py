"""What a search asks for. The methods here define the answer, which a store may find in any faster way."""

import heapq
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..durations import LATEST_TIME
from ..lifecycle.records import Details
from ..lifecycle.rows import Row

#: Where `Search.text` is sought.
TEXT_FIELDS = ("job_id", "actor_name", "display_name", "tags", "exception_class", "raised_in")
TEXT_DETAILS = ("exception_message", "arguments")


class Condition(NamedTuple):
    """About one field. None passes no test. `has_line` takes a collection, as `among` does."""

    field: str
    test: Literal["among", "has_line", "at_least", "at_most"]
    value: Any

    def holds(self, subject: object) -> bool:
        if (value := getattr(subject, self.field)) is None:
            return False
        if self.test == "among":
            return value in self.value
        if self.test == "has_line":
            return any(line in self.value for line in value.split("\n"))
        return bool(value >= self.value if self.test == "at_least" else value <= self.value)


@dataclass(frozen=True, kw_only=True)
class Search:
    """The first `limit` rows that match every field, in order of `position`."""

    statuses: Collection[str]
    limit: int
    hidden: bool = False
    changed_since: int = 0
    changed_before: int = LATEST_TIME
    where: Collection[Condition] = ()
    #: Case is ignored, at least for ASCII letters.
    text: str = ""
    #: A number of `Row`: a field, or `wait_us`.
    order_by: str = "changed_at"
    ascending: bool = False
    #: Only the rows that come after this position.
    after: tuple[int, int] | None = None

    def position(self, row: Row) -> tuple[int, int]:
        value = getattr(row, self.order_by)
        return -1 if value is None else value, row.id

    def matches(self, row: Row, details: Details | None) -> bool:
        position = self.position(row)
        return (
            row.status in self.statuses
            and row.hidden == self.hidden
            and self.changed_since <= row.changed_at < self.changed_before
            and (self.after is None or (position > self.after if self.ascending else position < self.after))
            and all(condition.holds(row) for condition in self.where)
            and (not self.text or self._has_text(row, details))
        )

    def best(self, matches: Iterable[Row]) -> list[Row]:
        pick = heapq.nsmallest if self.ascending else heapq.nlargest
        return pick(self.limit, matches, key=self.position)

    def _has_text(self, row: Row, details: Details | None) -> bool:
        texts = [getattr(row, name) for name in TEXT_FIELDS]
        texts += [getattr(details, name, None) for name in TEXT_DETAILS]
        return any(self.text.lower() in text.lower() for text in texts if text)
