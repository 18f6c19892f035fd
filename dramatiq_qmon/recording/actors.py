"""What the declared actors say about their jobs: parameter names, display names, tags and visibility."""

import inspect
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from dramatiq import Actor, Broker, Message
from dramatiq.common import q_name
from dramatiq.middleware import TimeLimit

from ..durations import from_milliseconds
from ..lifecycle.records import Delivery, Details
from ..lifecycle.stamp import PASSING_OPTIONS, Stamp, own_options
from ..operations.probes import PROBE_OPTION
from ..settings import Settings
from ..text import printable, storable_name
from .arguments import NO_ARGUMENTS, describe_arguments, describe_options, find_secrets
from .secrets import Secrets, secret_name_test
from .signatures import Signature

OPTIONS = frozenset({"display_name", "tags", "monitor"})

_LABEL_LIMIT = 200
_MOST_TAGS = 32
_MOST_LIMITS = 3

logger = logging.getLogger("dramatiq_qmon")


class Profile:
    def __init__(self, actor: Actor[Any, Any], broker: Broker, is_secret_name: Callable[[str], bool]) -> None:
        self.actor, self._broker = actor, broker
        #: It runs on the event loop's thread, where its CPU cannot be told from other jobs'.
        self.is_async = inspect.iscoroutinefunction(getattr(actor.fn, "__wrapped__", None))
        self.signature = Signature(actor.fn, is_secret_name, is_async=self.is_async)
        self.has_options = not OPTIONS.isdisjoint(actor.options)
        #: As they are stored.
        self.name, self.queue_name = storable_name(actor.actor_name), storable_name(actor.queue_name)
        self.failed_options: set[str] = set()
        #: The time limit of its messages that bring none, once a worker has worked it out.
        self._usual_limit: tuple[int | None] | None = None

    def time_limit(self, message_limit: object = None) -> int | None:
        if message_limit:
            return self._limit_with(message_limit)
        self._usual_limit = self._usual_limit or (self._limit_with(None),)
        return self._usual_limit[0]

    def _limit_with(self, message_limit: object) -> int | None:
        """As Dramatiq's `TimeLimit` works it out."""
        for middleware in self._broker.middleware:
            if isinstance(middleware, TimeLimit):
                limit = message_limit or self.actor.options.get("time_limit", middleware.time_limit)
                return (
                    from_milliseconds(limit) if isinstance(limit, int | float) and limit != math.inf else None
                )
        return None


class Actors:
    def __init__(self, settings: Settings) -> None:
        self.profiles: dict[str, Profile] = {}
        self.is_secret_name = secret_name_test(settings.secret_names)
        self._limits: dict[str, list[tuple[str, int | None]]] = {}
        self._limits_of = 0

    def declare(self, actor: Actor[Any, Any], broker: Broker) -> None:
        self.profiles[actor.actor_name] = Profile(actor, broker, self.is_secret_name)

    def declared(self) -> set[tuple[str, str]]:
        """Each actor's queue and name."""
        return {(profile.queue_name, profile.name) for profile in list(self.profiles.values())}

    def broker(self) -> Broker | None:
        return next((profile.actor.broker for profile in list(self.profiles.values())), None)

    def package_of(self, actor_name: str) -> str | None:
        profile = self.profiles.get(actor_name)
        return str(getattr(profile.actor.fn, "__module__", "")).partition(".")[0] if profile else None

    def delivery(self, message: Message[Any], job_id: str, stamp: Stamp, broker_id: int) -> Delivery:
        redis_id, profile = message.options.get("redis_message_id"), self.profiles.get(message.actor_name)
        delivery = Delivery(
            stamp.delivery_id,
            job_id,
            profile.name if profile else storable_name(message.actor_name),
            profile.queue_name
            if profile and message.queue_name == profile.queue_name
            else q_name(storable_name(message.queue_name)),
            stamp.enqueued_at,
            stamp.ready_at,
            stamp.follows,
            stamp.prior_runs,
            stamp.parent_job_id and storable_name(stamp.parent_job_id),
            stamp.clock_checked,
            broker_id,
            redis_id and storable_name(redis_id),
        )
        if stamp.batch_id:
            delivery.batch_id = storable_name(stamp.batch_id)
        if PROBE_OPTION in message.options:
            delivery.hidden = delivery.probe = True
        elif (profile and profile.has_options) or not OPTIONS.isdisjoint(message.options):
            self._apply_options(delivery, message, profile)
        return delivery

    def longest_limits(self) -> dict[str, list[tuple[str, int | None]]]:
        """By queue, the few actors that may run longest."""
        if self._limits_of != len(self.profiles):
            self._limits_of, self._limits = len(self.profiles), {}
            for profile in sorted(
                self.profiles.copy().values(), key=lambda one: -(one.time_limit() or math.inf)
            ):
                if len(longest := self._limits.setdefault(profile.actor.queue_name, [])) < _MOST_LIMITS:
                    longest.append((profile.name, profile.time_limit()))
        return self._limits

    def arguments(self, message: Message[Any]) -> tuple[Details | None, Secrets]:
        """The arguments as they may be stored, and the secrets among them."""
        secrets = Secrets(self.is_secret_name)
        details: Details | None = NO_ARGUMENTS
        try:
            if message.args or message.kwargs:
                details = describe_arguments(
                    message.actor_name, message.args, message.kwargs, self._names_of, secrets
                )
            if details and details.arguments_whole and not PASSING_OPTIONS.issuperset(message.options):
                options = describe_options(
                    own_options(message.options), self._names_of, Secrets(self.is_secret_name)
                )
                details = Details(details.arguments, options is not None, options=options)
        except Exception:
            # A pickled object can fail in any way when it is read. Its job is recorded all the same.
            details = None
        return details, secrets

    def add_secrets_of_options(self, message: Message[Any], secrets: Secrets) -> None:
        """Options hold the later stages of a pipeline, and a group's callbacks."""
        with suppress(Exception):
            options = {name: value for name, value in message.options.items() if name != "traceback"}
            find_secrets(options, self._names_of, secrets)

    def _names_of(
        self, actor_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Iterable[str] | None:
        profile = self.profiles.get(actor_name)
        return profile.signature.names(args, kwargs) if profile else None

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
