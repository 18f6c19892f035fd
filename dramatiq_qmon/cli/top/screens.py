"""The screens that open over the dashboard."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Footer, Static

from ...operations.repairs.plan import Plan
from ...operations.reports.story import Story
from ..chain import story_view
from ..output import text


class JobScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back")]

    def __init__(self, story: Story) -> None:
        super().__init__()
        self.story = story

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(story_view(self.story, self.app.size.width - 4), id="story")
        yield Footer()

    def show(self, story: Story) -> None:
        if story != self.story and self.is_mounted:
            self.story = story
            self.query_one("#story", Static).update(story_view(story, self.app.size.width - 4))


class Confirmation(ModalScreen[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "Yes"),
        Binding("n,escape", "dismiss(False)", "No"),
    ]

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(text(f"{self._plan.question}?", "bold"), id="question")
            if self._plan.note:
                yield Static(text(self._plan.note, "yellow"))
            yield Static(text("y  yes     n  no", "dim"), id="keys")
