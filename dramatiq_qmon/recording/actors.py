"""What the declared actors say about their jobs: parameter names, display names, tags and visibility."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from dramatiq import Actor, Message
from dramatiq.common import q_name

from ..lifecycle.records import Delivery, Details
from ..settings import Settings
from ..text import printable, storable_name
from .arguments import NO_ARGUMENTS, describe_arguments
from .secrets import Secrets, secret_name_test
from .stamp import Stamp

OPTIONS = frozenset({"display_name", "tags", "monitor"})

_LABEL_LIMIT = 200
_MOST_TAGS = 32

logger = logging.getLogger("dramatiq_qmon")


@dataclass
class Profile:
    actor: Actor[Any, Any]
    parameter_names: Sequence[str] | None
    #: It runs on the event loop's thread, where its CPU cannot be told from other jobs'.
    is_async: bool
    has_options: bool
    failed_options: set[str] = field(default_factory=set)


class Actors:
    def __init__(self, settings: Settings) -> None:
        self.profiles: dict[str, Profile] = {}
        self._is_secret_name = secret_name_test(settings.secret_names)

    def declare(self, actor: Actor[Any, Any]) -> None:
        self.profiles[actor.actor_name] = Profile(
            actor,
            _parameter_names(actor.fn),
            is_async=inspect.iscoroutinefunction(getattr(actor.fn, "__wrapped__", None)),
            has_options=not OPTIONS.isdisjoint(actor.options),
        )

    def declared(self) -> set[tuple[str, str]]:
        """Each actor's queue and name."""
        actors = [profile.actor for profile in list(self.profiles.values())]
        return {(storable_name(actor.queue_name), storable_name(actor.actor_name)) for actor in actors}

    def delivery(self, message: Message[Any], job_id: str, stamp: Stamp) -> Delivery:
        delivery = Delivery(
            stamp.delivery_id,
            job_id,
            storable_name(message.actor_name),
            q_name(storable_name(message.queue_name)),
            stamp.enqueued_at,
            stamp.ready_at,
            stamp.follows,
            stamp.prior_runs,
            stamp.parent_job_id and storable_name(stamp.parent_job_id),
        )
        profile = self.profiles.get(message.actor_name)
        if (profile and profile.has_options) or not OPTIONS.isdisjoint(message.options):
            self._apply_options(delivery, message, profile)
        return delivery

    def arguments(self, message: Message[Any]) -> tuple[Details | None, Secrets]:
        """The arguments as they may be stored, and the secrets among them."""
        secrets = Secrets(self._is_secret_name)
        if not message.args and not message.kwargs:
            return NO_ARGUMENTS, secrets
        try:
            details = describe_arguments(
                message.actor_name, message.args, message.kwargs, self._names_of, secrets
            )
        except Exception:
            # A pickled object can fail in any way when it is read. Its job is recorded all the same.
            details = None
        return details, secrets

    def _names_of(self, actor_name: str) -> Sequence[str] | None:
        profile = self.profiles.get(actor_name)
        return profile.parameter_names if profile else None

    def _apply_options(self, delivery: Delivery, message: Message[Any], profile: Profile | None) -> None:
        options = (profile.actor.options if profile else {}) | message.options
        if options.get("monitor", True) in (False, 0):
            delivery.hidden = True
            return
        # Both are often made from the arguments.
        secrets = self.arguments(message)[1]
        for name in "display_name", "tags":
            try:
                value = options.get(name)
                if callable(value) and name not in message.options:
                    value = value(*message.args, **message.kwargs)
                values = [value] if name == "display_name" or isinstance(value, str) else value or ()
                labels = [_label(item, secrets) for item in islice(values, _MOST_TAGS) if item is not None]
                setattr(delivery, name, "\n".join(filter(None, labels)) or None)
            except Exception as error:
                if profile and name not in profile.failed_options:
                    profile.failed_options.add(name)
                    problem = type(error).__name__
                    logger.warning(
                        "The %s of %s raised %s, and is left empty.", name, delivery.actor_name, problem
                    )


def _label(value: object, secrets: Secrets) -> str:
    text = printable(secrets.scrub(str(value)[: 20 * _LABEL_LIMIT])[: _LABEL_LIMIT + 1])
    return text if len(text) <= _LABEL_LIMIT else text[: _LABEL_LIMIT - 1] + "…"


def _parameter_names(function: Any) -> Sequence[str] | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    positional = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
    # A bare `*args` is usually a decorator that hides the real names.
    if not positional or (
        positional[0].kind is inspect.Parameter.VAR_POSITIONAL and positional[0].name == "args"
    ):
        return None
    return [parameter.name for parameter in positional]
