"""What routes take. Unknown fields are refused, since a mistyped filter would quietly match everything."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field, create_model

from ..admin import Admin
from ..operations.reports.export import FORMATS
from ..operations.reports.filters import FILTERS
from ..operations.reports.finding import SORTS
from ..operations.reports.stats import GROUPINGS

MOST_ROWS = 1000
MOST_IDS = 10_000


def _admin(request: Request) -> Admin:
    admin: Admin = request.app.state.admin
    return admin.acting_as(request.state.visitor.name)


AnAdmin = Annotated[Admin, Depends(_admin)]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


_FIELDS: dict[str, Any] = {
    name: (one.metadata["takes"], Field(one.default, description=one.metadata["about"]))
    for name, one in FILTERS.items()
}
Filter: Any = create_model("Filter", __base__=Input, **_FIELDS)


class JobsQuery(Filter):  # type: ignore[misc]
    sort: Literal[*SORTS] = "time"  # type: ignore[valid-type]
    reverse: bool = Field(False, description="The oldest or smallest first.")
    limit: int = Field(50, ge=1, le=MOST_ROWS)
    cursor: str | None = Field(
        None, description="The `next_cursor` of the page before, with the same filters."
    )
    thorough: bool = Field(False, description="Look through all history, however long that takes.")


class ExportQuery(Filter):  # type: ignore[misc]
    format: Literal[*FORMATS] = "csv"  # type: ignore[valid-type]


class WindowQuery(Input):
    since: str = Field("1h", description="2h (ago), or a time in ISO 8601.")
    until: str | None = None
    queue: str | None = None
    pool: str | None = None
    actor: str | None = None
    host: str | None = None


class StatsQuery(WindowQuery):
    by: Literal[*GROUPINGS] = "queue"  # type: ignore[valid-type]


class ErrorsQuery(WindowQuery):
    since: str = Field("24h", description="2h (ago), or a time in ISO 8601.")
    limit: int = Field(50, ge=1, le=MOST_ROWS)


class Manner(Input):
    dry_run: bool = Field(False, description="Only say what would happen.")
    rate: float | None = Field(None, ge=0.1, description="At most this many jobs a second.")
    at_most: int | None = Field(None, ge=0, description="Change nothing if more jobs than this are selected.")


class Named(Manner):
    job_ids: list[str] | None = Field(None, min_length=1, max_length=MOST_IDS, description="Whole ids.")


class Selected(Named):
    filter: Filter | None = Field(
        None, description="In place of `job_ids`. Judged by each job's latest attempt."
    )
    limit: int | None = Field(None, ge=1, description="Only so many of the matches, oldest first.")


class Expired(Manner):
    older_than: str | None = Field(None, description="Such as 3d. In place of the settings.")


class Probed(Input):
    queues: list[str] = Field([], max_length=100, description="Default: every queue.")
    timeout: float = Field(30, ge=0.1, le=60, description="Seconds, after which a probe counts as never run.")
