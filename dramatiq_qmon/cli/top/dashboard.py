"""The tabs, their keys, and the loop that keeps them live."""

import asyncio
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.widgets import DataTable, Footer, Input, Static, Tab, Tabs

from ...admin import Admin
from ...errors import InvalidInput, QmonError
from ...operations.actions import summarise
from ...operations.reports.filters import FILTERS, JobFilter
from ...text import printable
from ..output import text
from .screens import Confirmation, JobScreen
from .views import VIEWS, Line, Sheet, headline

T = TypeVar("T")


class Dashboard(App[None]):
    TITLE = "qmon top"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "DataTable, VerticalScroll"
    CSS = """
    #headline { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    #notes { max-height: 6; padding: 0 1; color: $text-muted; }
    #story { padding: 0 1; }
    DataTable { height: 1fr; scrollbar-size: 1 1; }
    Input { display: none; }
    Confirmation { align: center middle; }
    Confirmation Vertical { width: 70; max-width: 95%; height: auto; padding: 1 2; border: round $warning; }
    #keys { margin-top: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"tab('{name}')", show=False) for number, name in enumerate(VIEWS, 1)),
        Binding("tab", "turn(1)", "Next tab", priority=True),
        Binding("shift+tab", "turn(-1)", show=False, priority=True),
        Binding("slash", "search", "Search"),
        Binding("escape", "clear", show=False),
        Binding("r", "repair('replay')", "Replay"),
        Binding("c", "repair('cancel')", "Cancel job"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, admin: Admin, seconds: float) -> None:
        super().__init__()
        self._admin, self._seconds = admin, seconds
        self._tabs = Tabs(*(Tab(f"{number} {name.title()}", id=name) for number, name in enumerate(VIEWS, 1)))
        self._table: DataTable[Text] = DataTable(cursor_type="row", cursor_foreground_priority="css")
        self._headline, self._notes = Static(text("Looking…", "dim"), id="headline"), Static(id="notes")
        self._input = Input(placeholder="text, or status:failed actor:charge since:2h")
        self._wanted: dict[str, Any] = {}
        self._sheet = Sheet((), [])
        self._stale = asyncio.Event()

    def compose(self) -> ComposeResult:
        self._tabs.can_focus = False
        yield from (self._headline, self._tabs, self._input, self._table, self._notes, Footer())

    def on_mount(self) -> None:
        self._keep_live()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in ("repair", "quit") or len(self.screen_stack) == 1

    def action_tab(self, name: str) -> None:
        self._tabs.active = name

    def action_turn(self, step: int) -> None:
        names = list(VIEWS)
        self.action_tab(names[(names.index(self._tabs.active) + step) % len(names)])

    def action_search(self) -> None:
        self._input.display = True
        self._input.focus()

    def action_clear(self) -> None:
        if self._input.has_focus:
            self._close_search()
        elif self._wanted:
            self._show_jobs({})

    @on(Tabs.TabActivated)
    def _start_afresh(self) -> None:
        self._fill(Sheet((), [], ["Loading…"]))
        self._stale.set()

    @on(Input.Submitted)
    def _search(self, event: Input.Submitted) -> None:
        self._close_search()
        self._show_jobs(parse_search(event.value))

    @on(DataTable.RowSelected)
    @work
    async def _open(self) -> None:
        if (line := self._current()) is None:
            return
        if (job_id := line.job_id) is None:
            self._show_jobs(line.filters or {})
        elif story := await self._attempt(lambda: self._admin.job(job_id)):
            await self.push_screen(JobScreen(story))

    @work
    async def action_repair(self, action: str) -> None:
        line = (
            Line("", (), self.screen.story.job_id) if isinstance(self.screen, JobScreen) else self._current()
        )
        if line is None or isinstance(self.screen, Confirmation):
            return
        job_ids, filters = ([line.job_id], {}) if line.job_id else ([], line.filters or {})
        if not (plan := await self._attempt(lambda: self._admin.plan(action, *job_ids, **filters))):
            return
        if not plan.count:
            reasons = (
                f"{result.outcome.capitalize()}: {result.reason or 'already'}." for result in plan.refused
            )
            self._say(next(reasons, f"There is nothing to {action}."), "warning")
        elif await self.push_screen_wait(Confirmation(plan)) and (
            report := await self._attempt(lambda: self._admin.run(plan))
        ):
            reason = next((f": {result.reason}" for result in report.results if result.reason), "")
            self._say(f"{summarise(report.counts)}{reason}.", "warning" if report.refusals else "information")
            self._stale.set()

    @work
    async def _keep_live(self) -> None:
        while True:
            self._stale.clear()
            await self._refresh()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), self._seconds)

    async def _refresh(self) -> None:
        name, filters, screen = self._tabs.active or "queues", self._wanted, self.screen
        try:
            snapshot = await _in_thread(lambda: self._admin.snapshot(reuse_seconds=self._seconds / 2))
            self._headline.update(headline(snapshot))
            if isinstance(screen, JobScreen):
                screen.show(await _in_thread(lambda: self._admin.job(screen.story.job_id)))
                return
            sheet = await _in_thread(lambda: VIEWS[name](self._admin, snapshot, filters))
        except QmonError as error:
            # Old figures would pass for current ones.
            sheet = Sheet((), [], [str(error)])
        if name == "jobs" and filters:
            sheet.notes.insert(0, f"Showing {_describe(filters)}. Escape shows all.")
        if (name, filters) == (self._tabs.active, self._wanted):
            self._fill(sheet)

    def _fill(self, sheet: Sheet) -> None:
        """The cursor stays on its line, except at the top, where it watches the newest."""
        table, chosen = self._table, self._current() if self._table.cursor_row else None
        keys = [line.key for line in sheet.lines]
        if (sheet.columns, keys) == (self._sheet.columns, [line.key for line in self._sheet.lines]):
            for row, line in enumerate(sheet.lines):
                for column, cell in enumerate(line.cells):
                    table.update_cell_at(Coordinate(row, column), cell, update_width=True)
        else:
            scrolled = table.scroll_offset
            table.clear(columns=True).add_columns(*sheet.columns)
            table.add_rows(line.cells for line in sheet.lines)
            table.scroll_to(*scrolled, animate=False, immediate=True)
            table.move_cursor(row=keys.index(chosen.key) if chosen and chosen.key in keys else 0)
        self._sheet = sheet
        self._notes.update(Text("\n").join(map(text, sheet.notes)))

    def _current(self) -> Line | None:
        row = self._table.cursor_row
        return self._sheet.lines[row] if 0 <= row < len(self._sheet.lines) else None

    def _show_jobs(self, filters: dict[str, Any]) -> None:
        self._wanted = filters
        self.action_tab("jobs")
        self._start_afresh()

    def _close_search(self) -> None:
        self._input.display = False
        self._table.focus()

    async def _attempt(self, call: Callable[[], T]) -> T | None:
        try:
            return await _in_thread(call)
        except QmonError as error:
            self._say(str(error), "error")
            return None

    def _say(self, message: str, severity: Any) -> None:
        self.notify(printable(message), severity=severity, markup=False, timeout=8)


def _describe(filters: dict[str, Any]) -> str:
    try:
        return str(JobFilter(**filters))
    except InvalidInput:
        return "nothing"


def parse_search(typed: str) -> dict[str, Any]:
    """`name:value` sets a filter, and the other words are sought as text."""
    try:
        words = shlex.split(typed)
    except ValueError:
        words = typed.split()
    filters: dict[str, Any] = {}
    for word in words:
        name, _, value = word.partition(":")
        if not value or (definition := FILTERS.get(name := name.replace("-", "_"))) is None:
            filters["text"] = f"{filters.get('text', '')} {word}".strip()
        elif definition.metadata["takes"] is bool:
            filters[name] = value.lower() not in ("false", "no", "0")
        else:
            filters[name] = (
                value if definition.metadata["takes"] == str | None else [*filters.get(name, ()), value]
            )
    return {name: value for name, value in filters.items() if value}


async def _in_thread(call: Callable[[], T]) -> T:
    """A daemon thread, so that quitting never waits for a database that hangs."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
