"""Recognises secrets by name and inside URLs, and removes known ones from text."""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import quote, unquote

from msgspec import Struct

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
#: Numbers under these names are amounts, such as a language model's `max_tokens`.
_AMOUNT = re.compile(r"tokens|token_?(count|limit|budget)", re.IGNORECASE)
_SCHEME = re.compile(r"(?:Bearer|Basic|Token) +(\S+)", re.IGNORECASE)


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


class Secrets(Struct):
    """The values that were masked for one run."""

    is_secret_name: Callable[[str], bool]
    values: set[str] = set()

    def is_secret(self, name: object, value: object) -> bool:
        if not isinstance(name, str) or value is None or not self.is_secret_name(name):
            return False
        return not (isinstance(value, int | float) and _AMOUNT.search(name))

    def add(self, value: str) -> None:
        self.values.add(value)
        if header := _SCHEME.fullmatch(value):
            self.values.add(header[1])

    def mask_urls(self, text: str) -> str:
        if "://" not in text:
            return text
        return _URL_PARAMETER.sub(self._mask_parameter, _URL_CREDENTIALS.sub(self._mask_credentials, text))

    def scrub(self, text: str) -> str:
        """Remove each value, and any credentials in URLs."""
        text = self.mask_urls(text)
        found = [spelling for spelling in self.spellings() if spelling in text]
        return remover(found)(text) if found else text

    def spellings(self) -> set[str]:
        """Each value, also as `repr`, JSON and URLs spell it."""
        found: set[str] = set()
        for value in filter(None, self.values):
            found.add(value)
            if not (value.isascii() and value.isalnum()):
                data = value.encode(errors="backslashreplace")
                found.update(
                    (repr(value)[1:-1], json.dumps(value)[1:-1], repr(data)[2:-1], quote(data, safe=""))
                )
        return found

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


def remover(spellings: Iterable[str]) -> Callable[[str], str]:
    """Longest first, so that a secret which contains another goes whole."""
    ordered = sorted(spellings, key=len, reverse=True)
    long = [spelling for spelling in ordered if len(spelling) >= _SHORT]
    short = "|".join(re.escape(spelling) for spelling in ordered if len(spelling) < _SHORT)
    alone = re.compile(rf"(?<![^\W_])(?:{short})(?![^\W_])") if short else None

    def remove(text: str) -> str:
        for spelling in long:
            text = text.replace(spelling, MASK)
        return alone.sub(MASK, text) if alone else text

    return remove
