"""Where settings come from, how they may be written, and what a mistake says."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import peewee
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dramatiq_qmon import QueueMonitor, SettingsError
from dramatiq_qmon.durations import format_duration, parse_duration
from dramatiq_qmon.errors import MissingExtra
from dramatiq_qmon.settings.pool_table import PoolTable

from .support.marks import on_postgres

SAMPLE = 'keep_arguments = "never"\n\n[pools.interactive]\nthreshold = "10s"\n'


def pools_of(**settings):
    return PoolTable(QueueMonitor(**settings).settings.pools)


def test_a_keyword_beats_a_variable_and_a_variable_the_file(monkeypatch):
    assert QueueMonitor().settings.keep_arguments == "failures"
    Path("qmon.toml").write_text(SAMPLE)
    monkeypatch.setenv("QMON_KEEP_ARGUMENTS", "")
    assert QueueMonitor().settings.keep_arguments == "never"
    monkeypatch.setenv("QMON_KEEP_ARGUMENTS", " Always ")
    assert QueueMonitor().settings.keep_arguments == "always"
    assert QueueMonitor(keep_arguments="failures").settings.keep_arguments == "failures"


def test_pools_merge_value_by_value():
    Path("qmon.toml").write_text(SAMPLE)
    pool = pools_of(pools={"interactive": {"severity": "ticket"}}).pool_of("interactive")
    assert (pool.threshold, pool.severity) == (10, "ticket")


@pytest.mark.parametrize("saved", [SAMPLE.encode("utf-8-sig"), SAMPLE.replace("\n", "\r\n").encode()])
def test_a_file_saved_on_windows_reads_the_same(saved):
    Path("qmon.toml").write_bytes(saved)
    assert pools_of().pool_of("interactive").threshold == 10


def test_paths_in_a_file_start_at_that_file(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/monitor.toml").write_text('database = "sqlite:///jobs.db"')
    monkeypatch.setenv("QMON_CONFIG", "etc/monitor.toml")
    assert QueueMonitor().repository.address == f"sqlite:///{tmp_path}/etc/jobs.db"


def test_a_queue_goes_by_name_then_by_the_longest_glob_then_to_standard():
    table = pools_of(
        pools={
            "bulk": {"queues": ["mail*", "i*"]},
            "interactive": {"queues": "mail-reset*, login"},
            "reports": {"threshold": "1d", "queues": ["mail-reset-report"]},
        }
    )
    queues = ["mail", "mail-reset", "mail-reset-report", "login", "interactive", "reports", "default", "Mail"]
    pools = [
        "bulk",
        "interactive",
        "reports",
        "interactive",
        "interactive",
        "reports",
        "standard",
        "standard",
    ]
    assert [table.pool_of(queue).name for queue in queues] == pools


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (30, 30),
        ("30", 30),
        (0.5, 0.5),
        ("30s", 30),
        (" 10 M ", 600),
        ("2h", 7200),
        ("1h30m", 5400),
        (timedelta(days=1), 86400),
    ],
)
def test_a_time_span_can_be_written_in_many_ways(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize(
    "written", [0, -5, "-5s", True, "", "soon", "1,5s", "1.2.3", "10 months", "1h30", float("nan"), "1e9"]
)
def test_anything_else_is_no_time_span(written):
    with pytest.raises(ValueError, match="not a time span"):
        parse_duration(written)


@given(st.floats(0.001, 1e8))
def test_a_printed_span_reads_back_as_nearly_the_same(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05)


@given(
    st.sampled_from(["database", "repository", "pools", "enabled", "journal_size", "ship_interval"]),
    st.text(),
)
def test_no_text_raises_anything_but_a_settings_error(name, text):
    with suppress(SettingsError):
        assert QueueMonitor(**{name: text}).settings.sources[name] == "a keyword"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"keep_argument": "never"},
            "'keep_argument' (from a keyword) is not a setting; did you mean 'keep_arguments'?",
        ),
        (
            {"keep_arguments": "allways"},
            "keep_arguments (from a keyword): 'allways' is not valid; did you mean 'always'?",
        ),
        ({"pools": {"interactiv": {"threshold": 5}}}, "did you mean 'interactive'?"),
        ({"pools": {"bulk": {"treshold": 5}}}, "bulk.treshold is unknown; did you mean 'threshold'?"),
        ({"pools": {"bulk": "2h"}}, "bulk: expected a table"),
        ({"pools": {"mail": {"severity": "page"}}}, "mail is a new pool, so it needs a threshold"),
        ({"pools": {"bulk": {"queues": ["a"]}, "standard": {"queues": ["a"]}}}, "'a' is in both"),
        ({"database": "postgress://me:hunter2@host/app"}, "did you mean 'postgres'?"),
        ({"database": "postgresql://me:hunter2/x@host/app"}, "percent-encode"),
        ({"database": "postgresql://me:hunter2@host"}, "names no database"),
        ({"database": "sqlite://qmon.db"}, "sqlite:///relative/path.db"),
        ({"database": "qmon.db"}, "expected a URL"),
        ({"repository": dict}, "expected a Repository, not dict"),
    ],
)
def test_a_mistake_names_the_setting_its_source_and_the_fix(settings, expected):
    with pytest.raises(SettingsError) as raised:
        QueueMonitor(**settings)
    assert expected in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (b'databse = "sqlite:///x.db"', r"'databse' \(from qmon.toml\).*did you mean 'database'"),
        (b"[pools.bulk]\nthreshold = 2h", "qmon.toml is not valid TOML.*line 2"),
        (SAMPLE.encode("utf-16"), "qmon.toml is not UTF-8"),
    ],
)
def test_a_mistake_in_the_file_names_the_file(saved, expected):
    Path("qmon.toml").write_bytes(saved)
    with pytest.raises(SettingsError, match=expected):
        QueueMonitor()


def test_a_misspelt_variable_is_refused_but_the_parts_of_a_url_are_not(monkeypatch):
    monkeypatch.setenv("QMON_DATABASE_PORT", "tcp://127.0.0.1:5432")
    monkeypatch.setenv("QMON_DATABASE_USER", "qmon")
    QueueMonitor()
    monkeypatch.setenv("QMON_DATABASE", "sqlite:///x.db")
    with pytest.raises(SettingsError, match="did you mean QMON_DATABASE_URL"):
        QueueMonitor()


@pytest.mark.parametrize(
    ("driver", "url", "extra"), [("psycopg", "postgres://h/d", "postgres"), ("mysql", "mysql://h/d", "mysql")]
)
def test_a_missing_driver_gives_its_install_line(monkeypatch, driver, url, extra):
    monkeypatch.setattr(peewee, driver, None)
    with pytest.raises(MissingExtra, match=rf"pip install 'dramatiq-qmon\[{extra}\]'"):
        QueueMonitor(database=url)


@on_postgres
def test_an_applications_peewee_database_is_used_outside_its_transactions(local, database):
    theirs = peewee.PostgresqlDatabase(database)
    app = local(database=theirs)
    with theirs, theirs.atomic() as transaction:
        job = app.noop.send()
        assert len(app.chain(job)) == 1
        transaction.rollback()
    assert len(local().chain(job)) == 1
    assert "hunter2" not in repr(app.monitor.settings) + app.monitor.repository.address


def test_switching_it_off_works_whatever_else_is_wrong(monkeypatch):
    Path("qmon.toml").write_text("broken [")
    monkeypatch.setenv("QMON_DATABASE_URL", "nonsense")
    monkeypatch.setenv("QMON_ENABLED", "false")
    assert QueueMonitor(repository="absent:create").settings.enabled is False
