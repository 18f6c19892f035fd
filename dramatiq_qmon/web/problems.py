"""Turns every error into JSON that names its field, or into a page that says what to do."""

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ..errors import (
    BrokerUnavailable,
    InvalidInput,
    NotFound,
    QmonError,
    ReportsUnsupported,
    RepositoryUnavailable,
)
from ..text import storable
from .access import root_of
from .rendering import render

_STATUSES = {
    InvalidInput: 422,
    NotFound: 404,
    ReportsUnsupported: 501,
    RepositoryUnavailable: 503,
    BrokerUnavailable: 503,
}
_CONFLICT = 409


class Problem(BaseModel):
    error: str
    field: str | None


def path_of(request: Request) -> str:
    """Within this app."""
    return str(request.scope["path"]).removeprefix(root_of(request)) or "/"


def is_api(request: Request) -> bool:
    return path_of(request).startswith("/api/")


def problem(request: Request, status: int, message: str, field: str | None = None) -> Response:
    message, field = storable(message), field and storable(field)
    if is_api(request):
        return JSONResponse(Problem(error=message, field=field).model_dump(), status)
    return render(request, "problem", status, message=message, code=status)


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"][1:] if isinstance(part, str)) or first["loc"][0]
        return problem(request, 422, f"{field}: {first['msg']}", field)
    if isinstance(error, HTTPException):
        answer = problem(request, error.status_code, str(error.detail))
        answer.headers.update(error.headers or {})
        return answer
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), _CONFLICT)
    return problem(request, status, str(error), getattr(error, "field", None))


EXPLAINED = QmonError, RequestValidationError, HTTPException
