"""The pages that change things. Each shows its count first, and then runs in the background."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import parse_qs, unquote

from fastapi import APIRouter, Depends, Request
from starlette.responses import RedirectResponse, Response

from ..admin import Admin
from ..errors import QmonError, parsing
from ..operations.actions import Action
from ..operations.repairs.plan import Plan
from ..operations.reports.filters import with_fixed_times
from .api_reports import download
from .inputs import AnAdmin
from .pages import filters_in
from .rendering import address, render

Repair = Literal["replay", "cancel", "delete", "resolve", "retry", "recover"]

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class _Form:
    job_ids: list[str]
    fields: dict[str, str]


async def _read_form(request: Request) -> _Form:
    fields = parse_qs((await request.body()).decode(errors="replace"))
    # Quoted once more than a form does, since forms change line ends.
    job_ids = list(dict.fromkeys(map(unquote, fields.pop("job", []))))
    return _Form(job_ids, {name: values[0] for name, values in fields.items()})


Form = Annotated[_Form, Depends(_read_form)]


@router.post("/repair/{action}/confirm")
def confirm(request: Request, admin: AnAdmin, action: Repair, form: Form) -> Response:
    filters = filters_in(request)
    if action in ("replay", "cancel") and request.query_params.get("all"):
        filters.setdefault("status", ["failed", "timeout"] if action == "replay" else ["queued"])
    if filters:
        filters = with_fixed_times(filters, admin.repository.now())
    plan = admin.plan(action, *form.job_ids, **filters)
    return render(request, "confirm", plan=plan, job_ids=form.job_ids, filters=filters, has_grown=False)


@router.post("/repair/{action}")
def repair(request: Request, admin: AnAdmin, action: Repair, form: Form) -> Response:
    with parsing("count"):
        confirmed = int(form.fields.get("count", ""))
    with parsing("rate"):
        rate = float(form.fields["rate"]) if "rate" in form.fields else None
    plan = admin.plan(action, *form.job_ids, **(filters := filters_in(request)))
    if not 0 < plan.count <= confirmed or form.fields.get("fingerprint", "0") != str(plan.fingerprint):
        return render(
            request,
            "confirm",
            409,
            plan=plan,
            job_ids=form.job_ids,
            filters=filters,
            has_grown=plan.count > 0,
        )
    return RedirectResponse(address(request, "actions", _start(admin, plan, rate)), 303)


@router.post("/export/confirm")
def confirm_export(request: Request, admin: AnAdmin, form: Form) -> Response:
    filters = filters_in(request)
    count, is_exact = (len(form.job_ids), True) if form.job_ids else admin.count(**filters)
    return render(request, "export", count=count, is_exact=is_exact, job_ids=form.job_ids, filters=filters)


@router.post("/export")
def export(request: Request, admin: AnAdmin, form: Form) -> Response:
    kind = "jsonl" if form.fields.get("format") == "jsonl" else "csv"
    return download(admin.export(kind, *form.job_ids, **filters_in(request)), kind)


def _start(admin: Admin, plan: Plan, rate: float | None) -> int:
    """Returns the action's id as soon as it has one."""
    logged: Future[int] = Future()

    def watch(entry: Action) -> None:
        if not logged.done():
            logged.set_result(entry.id)

    def run() -> None:
        try:
            admin.run(plan, rate=rate, watch=watch)
        except Exception as error:
            if not logged.done():
                logged.set_exception(error)
            # The log has the rest.
            elif not isinstance(error, QmonError):
                raise

    threading.Thread(target=run, daemon=True).start()
    return logged.result()
