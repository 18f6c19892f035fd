"""Recognises secrets by name and inside URLs, and removes known ones from text."""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import quote, unquote

MASK = "***"

_SECRET_PARTS = (
    "password|passwd|passphrase|passcode|secret|token(?!i[sz])|credential|authorization|cookie|sessionid"
    "|(api|access|private|signing|encryption|license|session|master|ssh|auth)key|cardnumber|creditcard"
)
#: These count only as whole words: `pin` but not `shipping`.
_SECRET_WORDS = frozenset(
    {"pwd", "pw", "pass", "auth", "pin", "otp", "totp", "jwt", "bearer", "cvv", "cvc", "ssn"}
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
#: User and password, where the password may hold an unescaped `@` or `/`; or a lone token.
_URL_CREDENTIALS = re.compile(
    r"(?<=://)(?:[^\s/:]{0,256}:(?:[^\s/]{1,1024}|(?!\d+/)[^\s@]{1,256})|[^\s/:@?#]{1,1024})(?=@)"
)
_URL_PARAMETER = re.compile(r"(?<=[?&;#])([\w.-]{1,64})=([^\s&;#'\"]+)")
#: A shorter secret is removed only where it stands alone, or it would riddle the text.
_SHORT = 6
_LONGEST_NAME = 200


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def secret_name_test(extra_names: Iterable[str]) -> Callable[[str], bool]:
    """Case and separators make no difference: `apiKey`, `API_KEY` and `X-Api-Key` all match."""
    parts = re.compile("|".join([_SECRET_PARTS, *filter(None, map(_letters, extra_names))]))

    @lru_cache(maxsize=4096)
    def test(name: str) -> bool:
        words = {word.lower() for word in _WORD.findall(name)}
        return bool(parts.search(_letters(name)) or words & _SECRET_WORDS)

    return lambda name: test(name[-_LONGEST_NAME:])


class Secrets:
    """The values that were masked for one run."""

    def __init__(self, is_secret_name: Callable[[str], bool]) -> None:
        self.is_secret_name = is_secret_name
        self.values: set[str] = set()

    def mask_urls(self, text: str) -> str:
        if "://" not in text:
            return text
        return _URL_PARAMETER.sub(self._mask_parameter, _URL_CREDENTIALS.sub(self._mask_credentials, text))

    def scrub(self, text: str) -> str:
        """Remove each value, also as `repr`, JSON and URLs spell it, and any credentials in URLs."""
        text = self.mask_urls(text)
        for spelling in self.spellings():
            text = remove(spelling, text)
        return text

    def spellings(self) -> list[str]:
        """Longest first, so that a secret which contains another goes whole."""
        found: set[str] = set()
        for value in filter(None, self.values):
            data = value.encode(errors="backslashreplace")
            found.update(
                (value, repr(value)[1:-1], json.dumps(value)[1:-1], repr(data)[2:-1], quote(data, safe=""))
            )
        return sorted(found, key=len, reverse=True)

    def _mask_credentials(self, match: re.Match[str]) -> str:
        user, colon, password = match[0].partition(":")
        secret = password if colon else user
        if secret != MASK:
            self.values.update((secret, unquote(secret)))
        return MASK

    def _mask_parameter(self, match: re.Match[str]) -> str:
        name, value = match.groups()
        if not (self.is_secret_name(name) or name.lower().endswith(("key", "sig", "signature"))):
            return match[0]
        if value != MASK:
            self.values.update((value, unquote(value)))
        return f"{name}={MASK}"


def remove(spelling: str, text: str) -> str:
    if spelling not in text:
        return text
    if len(spelling) >= _SHORT:
        return text.replace(spelling, MASK)
    return re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", MASK, text)
