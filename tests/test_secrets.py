"""What is stored of arguments and exceptions: never a secret, and never more than the limits."""

import functools
import itertools
import json
import runpy
import traceback
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import quote

import dramatiq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dramatiq_qmon.recording import arguments
from dramatiq_qmon.recording.arguments import ARGUMENTS_LIMIT, describe_arguments
from dramatiq_qmon.recording.secrets import Secrets, secret_name_test

from .support.marks import on_every_database

SECRET = "c0rrect'h\\orse é"

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(st.characters()), inner),
)


def describe(*args, **kwargs):
    return describe_arguments(
        "actor", args, kwargs, lambda *_: itertools.repeat("value"), Secrets(secret_name_test([]))
    )


def fail_inline(app, function, *args, **kwargs):
    message = app.actor(function).message(*args, **kwargs)
    with pytest.raises(Exception):  # noqa: B017, PT011
        app.monitor.run_inline(message)
    return app.chain(message)[0]


def everything_on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_secrets_are_masked_by_name_key_and_url_before_they_reach_any_file(local, tmp_path):
    def login(user, password, options, callback, api_key=None):
        options.clear()
        raise ValueError(f"{user} {password} {password!r} {quote(password)} {api_key} {callback} deep-s3cret")

    options = {"headers": [{"X-Auth-Token": "deep-s3cret"}], "shipping": "fast"}
    url = "see https://bob:url-s3cret@example.org/a?page=2&token=query-s3cret"
    row = fail_inline(local(), login, "ann", SECRET, options, url, api_key=123456789)
    assert row.arguments == {
        "args": [
            "ann",
            "***",
            {"headers": [{"X-Auth-Token": "***"}], "shipping": "fast"},
            "see https://***@example.org/a?page=2&token=***",
        ],
        "kwargs": {"api_key": "***"},
    }
    assert row.exception_message == 'ann *** "***" *** *** see https://***@example.org/a?page=2&token=*** ***'
    stored = everything_on_disk(tmp_path)
    assert b"example.org" in stored
    assert [word for word in (b"c0rrect", b"s3cret", b"123456789") if word in stored] == []


def test_exception_text_is_scrubbed_even_when_no_arguments_are_kept(local):
    def login(password):
        raise ValueError(f"bad {password} at redis://:other@cache")

    row = fail_inline(local(keep_arguments="never"), login, SECRET)
    assert (row.arguments, row.exception_message) == (None, "bad *** at redis://***@cache")


def test_a_short_secret_goes_only_where_it_stands_alone(local):
    def unlock(pin):
        raise ValueError(f"pin {pin} refused after 1234 tries")

    assert fail_inline(local(), unlock, 12).exception_message == "pin *** refused after 1234 tries"


def test_users_can_name_more_secrets(local):
    def pay(customer_iban):
        raise ValueError

    assert fail_inline(local(secret_names=["IBAN"]), pay, "DE02").arguments["args"] == ["***"]


def test_a_message_inside_a_callback_is_masked_by_its_own_actors_names(local, tmp_path):
    def login(user, password):
        raise ValueError(f"bad password {password}")

    def report(message, error):
        sent.append(message["message_id"])
        raise RuntimeError(f"could not report {error} for {message['args']}")

    app, sent = local(), []
    app.actor(report, max_retries=0)
    app.actor(login, max_retries=1, on_failure="report").send("ann", SECRET)
    app.work()
    app.monitor.flush()
    stored = everything_on_disk(tmp_path)
    assert (len(sent), b"could not report" in stored, b'"args":["ann","***"]' in stored) == (2, True, True)
    assert b"c0rrect" not in stored


def test_positional_arguments_behind_a_decorator_that_hides_their_names_are_not_stored(local):
    def wrapper(*args, **kwargs):
        raise ValueError

    row = fail_inline(local(), wrapper, SECRET, user=7)
    assert row.arguments == {"args": ["[not stored: unknown signature]"], "kwargs": {"user": 7}}


def test_a_secret_after_the_cut_is_still_removed_from_the_exception(local):
    def upload(rows, settings):
        raise ValueError(settings["password"])

    assert fail_inline(local(), upload, list(range(200_000)), {"password": SECRET}).exception_message == "***"


def test_objects_that_only_pickle_can_carry_are_shown_without_their_repr():
    @dataclass
    class Account:
        name: str
        password: str

    loop = []
    loop.append(loop)
    details = describe(Account("ann", SECRET), Decimal("1.5"), b"bytes", {1}, 10**5000, {(1, 2): None})
    assert json.loads(details.arguments)["args"][:5] == [
        {"name": "ann", "password": "***"},
        "1.5",
        "<bytes>",
        [1],
        "<int>",
    ]
    assert not details.arguments_whole
    assert "<list>" in describe(loop).arguments


@on_every_database
def test_odd_and_huge_text_is_cut_visibly_and_stored(local):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    def choke(text):
        raise ValueError(text) from Unprintable()

    row = fail_inline(local(), choke, "\0\udc80😀\x01" * 500_000)
    assert row.exception_message.startswith("\\x00\\udc80😀\x01")
    assert [
        text.count("…[cut]") for text in (row.exception_message, row.traceback, row.arguments["args"][0])
    ] == [1, 1, 1]
    assert 30_000 < len(row.traceback.encode()) <= 32 * 1024
    assert 50_000 < len(json.dumps(row.arguments, ensure_ascii=False).encode()) <= 64 * 1024


@given(json_values, st.integers(1, 3000))
def test_any_arguments_give_json_within_the_limit_that_is_whole_only_if_it_is(value, copies):
    details = describe([value] * copies)
    assert len(details.arguments.encode()) <= ARGUMENTS_LIMIT
    assert "\0" not in str(json.loads(details.arguments))
    if details.arguments_whole:
        assert json.loads(details.arguments) == {"args": [[value] * copies], "kwargs": {}}


ODD_VALUES = [
    {"password": "s3cret-value"},
    "redis://:s3cret-value@cache",
    {"redis://:s3cret-value@cache": 1},
    {"actor_name": "other", "args": [], "kwargs": {}},
    {"k" * 2000: 1},
    {1: 2},
    (1, 2),
    "\0",
    "\udc80",
    float("nan"),
    10**400,
    Decimal(1),
]


@given(json_values | st.sampled_from(ODD_VALUES), st.integers(0, 600), st.integers(0, 34))
def test_a_value_is_stored_alike_in_a_long_list_and_in_a_short_one(value, position, depth):
    for _ in range(depth):
        value = [value]
    filler = {"sku": "a\nb", "sizes": [1, 2.5, None]}
    alone, among = describe([value]), describe([*[filler] * position, value, *[filler] * 20])
    [[stored]] = json.loads(alone.arguments)["args"]
    assert json.loads(among.arguments)["args"] == [[*[filler] * position, stored, *[filler] * 20]]
    assert among.arguments_whole == alone.arguments_whole


@pytest.mark.parametrize("position", [0, 1500, 2500, 6000])
def test_a_secret_in_a_long_list_is_removed_from_the_exception_on_either_side_of_the_cut(local, position):
    def upload(rows):
        raise ValueError(rows[position]["password"])

    rows = [{"sku": f"item-{number:05}", "quantity": number} for number in range(7000)]
    rows[position]["password"] = SECRET
    row = fail_inline(local(), upload, rows)
    assert (row.exception_message, row.arguments["args"][0][-1]) == ("***", "…[cut]")


@pytest.mark.parametrize("times", [1, 2], ids=["new frames", "known frames"])
def test_a_traceback_reads_as_pythons_own(local, times):
    def descend(depth):
        return descend(depth - 1) if depth else {}["sku"] + 1

    def tangle():
        try:
            descend(30)
        except KeyError as error:
            try:
                raise ValueError("no such item") from error
            except ValueError as cause:
                raise ExceptionGroup("two things", [cause, TypeError("never raised")])  # noqa: B904

    app = local()
    actor = app.actor(tangle)
    for _ in range(times):
        with pytest.raises(ExceptionGroup) as raised:
            app.monitor.run_inline(message := actor.message())
    # This test's own frame was added after the monitor had seen the rest.
    error = raised.value.with_traceback(raised.value.__traceback__.tb_next)
    assert app.chain(message)[0].traceback == "".join(traceback.format_exception(error))


def test_a_traceback_quotes_the_code_that_ran_after_a_reload(local, tmp_path):
    app, path = local(), tmp_path / "edited.py"
    for key in "customer", "invoice_number":
        path.write_text(f"def look_up():\n    return {{}}[{key!r}]\n")
        look_up = runpy.run_path(str(path))["look_up"]
        message = dramatiq.actor(look_up, actor_name=key, broker=app.broker).message()
        with pytest.raises(KeyError):
            app.monitor.run_inline(message)
        assert f"return {{}}[{key!r}]" in app.chain(message)[0].traceback


def test_rows_of_a_wide_table_far_past_the_cut_are_not_looked_through(monkeypatch):
    def counting(values, *rest):
        seen.append(len(json.dumps(values)))
        return count_plain(values, *rest)

    seen, count_plain = [], arguments.count_plain
    monkeypatch.setattr(arguments, "count_plain", counting)
    describe([[1 / 3] * 1536] * 300)
    assert 0 < sum(seen) < 3 * ARGUMENTS_LIMIT


@given(
    json_values,
    st.sampled_from(["password", "apiKey", "DB_PASSWD", "client-secret", "auth"]),
    st.integers(0, 60),
)
def test_a_secret_is_masked_at_any_depth(neighbour, key, depth):
    value = {"other": neighbour, key: ["s3cret-value"], "copy": "it is s3cret-value"}
    for _ in range(depth):
        value = [value]
    details = describe(value)
    assert ("s3cret-value" in details.arguments, details.arguments_whole) == (False, False)


@pytest.mark.parametrize("case", ["injected", "injected with default", "surplus"])
def test_a_call_that_does_not_fit_the_signature_stores_no_positional_argument(local, case):
    def with_session(function):
        return functools.wraps(function)(lambda *args: function("session", *args))

    @with_session
    def required(session, email, password):
        raise ValueError(password)

    @with_session
    def optional(session, email, password=None):
        raise ValueError(password)

    function = {"injected": required, "injected with default": optional, "surplus": lambda user: None}[case]
    row = fail_inline(local(), function, "ann@example.org", SECRET)
    assert row.arguments["args"] == ["[not stored: unknown signature]"]
    assert "c0rrect" not in row.traceback


def test_a_bare_token_and_a_later_stages_password_are_removed_from_the_exception(local):
    def first(headers):
        raise ValueError(f"sk-live-123456 refused before {message.options}")

    app = local()
    later = app.actor(lambda password: None, actor_name="later").message("stage-s3cret")
    message = app.actor(first).message_with_options(
        args=({"Authorization": "Bearer sk-live-123456"},), pipe_target=later.asdict()
    )
    with pytest.raises(ValueError, match="stage-s3cret"):
        app.monitor.run_inline(message)
    text = app.chain(message)[0].exception_message
    assert (text[:11], "'args': ('***',)" in text) == ("*** refused", True)


def test_a_count_of_tokens_is_no_secret(local):
    def complete(max_tokens, token):
        raise ValueError(f"HTTP 500: asked for {max_tokens} with {token}")

    assert fail_inline(local(), complete, 500, 123456).exception_message == "HTTP 500: asked for 500 with ***"


def test_with_very_many_secrets_the_arguments_are_withheld_and_the_exception_is_still_scrubbed(local):
    def index(words, tokens):
        raise ValueError(f"{words[5]} is bad")

    words = [f"w{number}" for number in range(4000)]
    row = fail_inline(local(), index, words, words)
    assert (row.arguments["args"], row.exception_message) == (
        ["[not stored: too many secrets]"],
        "*** is bad",
    )
