"""Redis and RabbitMQ. Inspectors only look, and depots repair. Client libraries load only when asked for."""

from ..errors import MissingExtra, suggest
from .inspector import Inspector

__all__ = ["Inspector", "open_inspector"]

_REDIS_SCHEMES = ("redis", "rediss", "valkey", "valkeys", "unix", "redis+sentinel", "rediss+sentinel")
_RABBITMQ_SCHEMES = ("amqp", "amqps")


def open_inspector(url: str, redis_namespace: str) -> Inspector:
    """Connects when first used. Raises a `ValueError` that never quotes the URL."""
    scheme, separator, _ = (url := url.strip()).partition("://")
    if not separator:
        raise ValueError("expected a URL such as redis://host:6379/0 or amqp://user:password@host/%2F")
    if scheme not in _REDIS_SCHEMES + _RABBITMQ_SCHEMES:
        raise ValueError(
            f"unknown kind of broker {scheme!r}; {suggest(scheme, _REDIS_SCHEMES + _RABBITMQ_SCHEMES)}"
        )
    try:
        if scheme in _REDIS_SCHEMES:
            from .redis import RedisInspector

            return RedisInspector(url, redis_namespace)
        from .rabbitmq import RabbitmqInspector

        return RabbitmqInspector(url)
    except ImportError:
        raise (
            MissingExtra("Redis", "redis")
            if scheme in _REDIS_SCHEMES
            else MissingExtra("RabbitMQ", "rabbitmq")
        ) from None
    except OSError as error:
        raise ValueError(f"cannot read a file that the URL names: {error.strerror}") from None
    except (ValueError, TypeError, SyntaxError):
        raise ValueError(
            "the URL is malformed; check its port and options, and percent-encode its password"
        ) from None
