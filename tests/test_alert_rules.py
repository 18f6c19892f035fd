"""The rules under promtool, and the routes under amtool and a real Alertmanager."""

import json
import re
from pathlib import Path

import pytest
import yaml

from .support.marks import required_programs
from .support.monitoring import EXPORTER, Alertmanager, Webhook, tool
from .support.processes import ROOT, fetch
from .support.waiting import wait_until_equal

RULES = [
    rule
    for group in yaml.safe_load((EXPORTER / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
]
ALERTS = [rule["alert"] for rule in RULES if "alert" in rule]

FAST = 'queue_name="interactive", pool="interactive"'
BULK = 'queue_name="bulk", pool="bulk"'
MAIL = 'queue_name="interactive", actor_name="mail"'
AGE, BULK_AGE = (f"qmon_queue_oldest_age_seconds{{{queue}}}" for queue in (FAST, BULK))
THREADS = f'qmon_queue_threads{{{FAST}, state="busy"}}'
DATABASE, BROKER = (f'qmon_source_up{{source="{source}"}}' for source in ("database", "broker"))
COMPLETED, FAILED, TIMEOUT = (
    f'qmon_attempts_total{{{MAIL}, status="{status}"}}' for status in ("completed", "failed", "timeout")
)
PROBE, PROBE_TIME = (f"qmon_probe_{name}{{{FAST}}}" for name in ("success", "timestamp_seconds"))
BULK_STARTS = 'qmon_starts_total{queue_name="bulk"}'

#: A sample every 5 s. A number alone stays for the whole test.
HEALTHY = {
    AGE: 0,
    BULK_AGE: 0,
    f'qmon_queue_age_threshold_seconds{{{FAST}, severity="page"}}': 30,
    f'qmon_queue_age_threshold_seconds{{{BULK}, severity="ticket"}}': 7200,
    THREADS: 4,
    f'qmon_queue_threads{{{FAST}, state="idle"}}': 0,
    f'qmon_queue_threads{{{BULK}, state="busy"}}': 2,
    DATABASE: 1,
    BROKER: 1,
    COMPLETED: "0+10x500",
    FAILED: 7,
    TIMEOUT: 7,
    BULK_STARTS: "0+1x500",
    **{f"qmon_{name}_total{{{MAIL}}}": 7 for name in ("dead_letters", "inferred_timeouts", "duplicate_runs")},
    'qmon_stuck_jobs{queue_name="interactive"}': 0,
    'qmon_misconfigured{reason="split_database"}': 0,
    "qmon_records_dropped_total{}": 7,
    "qmon_journal_lag_seconds{}": 1,
}
ONE_MORE = "7x10 8x500"
DATABASE_GOES = {DATABASE: "1x11 0x500", AGE: "0x11 stale", BULK_AGE: "0x11 stale", THREADS: "4x11 stale"}
PAGE = {"queue_name": "interactive", "pool": "interactive", "severity": "page"}
TICKET = PAGE | {"severity": "ticket"}
ACTOR = TICKET | {"actor_name": "mail"}


def everything_ends(series=HEALTHY):
    return {
        name: f"{value}x11 stale" if isinstance(value, int) else "stale" for name, value in series.items()
    }


#: By alert: the time, the changes that fire it, its labels, and changes that come close but stay quiet.
CASES = {
    "QmonQueueLate": ("45s", {AGE: "0+5x500"}, PAGE, {AGE: 29, BULK_AGE: 7000}),
    "QmonQueueHasNoWorkers": ("25s", {AGE: "0+5x500", THREADS: 0}, PAGE, {THREADS: 0}),
    "QmonQueueAgeUnknown": ("2m", {AGE: "0x9 stale"}, PAGE, {AGE: "0x14 stale _x7 0x500"}),
    "QmonExporterAbsent": ("3m", everything_ends(), {"severity": "page"}, {}),
    "QmonQueueStarved": (
        "35m",
        {BULK_AGE: "0+5x500", BULK_STARTS: 3},
        {"queue_name": "bulk", "pool": "bulk", "severity": "ticket"},
        {BULK_AGE: "0+5x500"},
    ),
    "QmonFailureRatioHigh": ("10m", {FAILED: "0+2x500"}, ACTOR, {FAILED: "0+1x500"}),
    "QmonInteractiveTimeouts": (
        "2m",
        {TIMEOUT: ONE_MORE},
        ACTOR,
        {TIMEOUT.replace("interactive", "bulk"): ONE_MORE},
    ),
    "QmonDeadLetters": ("2m", {f"qmon_dead_letters_total{{{MAIL}}}": ONE_MORE}, ACTOR, {}),
    "QmonInferredTimeouts": ("2m", {f"qmon_inferred_timeouts_total{{{MAIL}}}": ONE_MORE}, ACTOR, {}),
    "QmonDuplicateRuns": ("2m", {f"qmon_duplicate_runs_total{{{MAIL}}}": ONE_MORE}, ACTOR, {}),
    "QmonStuckJobs": ("2m", {'qmon_stuck_jobs{queue_name="interactive"}': 2}, TICKET, {}),
    "QmonProbeFailed": ("1m", {PROBE: 0, PROBE_TIME: 0}, TICKET, {PROBE: 0, PROBE_TIME: -3600}),
    "QmonMisconfigured": (
        "2m",
        {'qmon_misconfigured{reason="split_database"}': 1},
        {"reason": "split_database", "severity": "ticket"},
        {'qmon_misconfigured{reason="split_database"}': "0x21 1x500"},
    ),
    "QmonSourceDown": ("2m", {BROKER: 0}, {"source": "broker", "severity": "ticket"}, {BROKER: "1x18 0x500"}),
    "QmonRecordsDropped": ("2m", {"qmon_records_dropped_total{}": ONE_MORE}, {"severity": "ticket"}, {}),
    "QmonRecordsLagging": (
        "3m",
        {"qmon_journal_lag_seconds{}": 90},
        {"severity": "ticket"},
        {"qmon_journal_lag_seconds{}": 50},
    ),
}


def series(changes, job="shop", instances=("one", "two")):
    return [
        {
            "series": name.replace("{", f'{{job="{job}", instance="{instance}", ', 1),
            "values": f"{values}x500" if isinstance(values, int) else values,
        }
        for name, values in (HEALTHY | changes).items()
        for instance in instances
    ]


def firing_at(time, *alerts):
    """Exactly these fire: each is a name and its labels."""
    labels = ({"alertname": name, "alertstate": "firing", "job": "shop"} | rest for name, rest in alerts)
    samples = [
        {"labels": "ALERTS{" + ", ".join(f'{k}="{v}"' for k, v in one.items() if v) + "}", "value": 1}
        for one in labels
    ]
    return {"expr": 'ALERTS{alertstate="firing"}', "eval_time": time, "exp_samples": samples}


def check(inputs, *expectations, **more):
    test = {"interval": "5s", "input_series": inputs, "promql_expr_test": list(expectations), **more}
    suite = {"rule_files": [str(EXPORTER / "alerts.yml")], "evaluation_interval": "5s", "tests": [test]}
    Path("suite.yml").write_text(yaml.safe_dump(suite))
    result = tool("promtool", "test", "rules", "suite.yml")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("alert", ALERTS)
def test_it_fires_once_for_two_exporters_and_only_for_its_own_application(alert):
    time, changes, labels, _ = CASES[alert]
    check(series(changes) + series({}, job="other"), firing_at(time, (alert, labels)))


@pytest.mark.parametrize("alert", ALERTS)
def test_it_stays_quiet_short_of_its_cause(alert):
    time, _, _, changes = CASES[alert]
    check(series(changes), firing_at(time))


def test_a_page_names_queue_pool_age_and_threshold():
    annotations = {
        "summary": "Jobs on interactive (pool interactive) wait longer than they may",
        "description": "Age: 1m 10s. Threshold: 30s.",
        "runbook": "docs/runbook.md#qmonqueuelate",
    }
    expected = {"exp_labels": PAGE | {"job": "shop"}, "exp_annotations": annotations}
    check(
        series({AGE: "0+5x500"}),
        alert_rule_test=[{"eval_time": "70s", "alertname": "QmonQueueLate", "exp_alerts": [expected]}],
    )


def test_a_users_own_pool_needs_no_rule_and_gives_its_own_severity():
    queue = 'queue_name="mail", pool="letters"'
    changes = {
        f"qmon_queue_oldest_age_seconds{{{queue}}}": 61,
        f'qmon_queue_age_threshold_seconds{{{queue}, severity="ticket"}}': 60,
    }
    check(
        series(changes),
        firing_at("15s", ("QmonQueueLate", {"queue_name": "mail", "pool": "letters", "severity": "ticket"})),
    )


@pytest.mark.parametrize(
    "blindness",
    [{AGE: "99x11 stale _x3 0x500"}, {AGE: "99x11 2x4 0x500", DATABASE: "1x11 0x4 1x500"}],
    ids=["no age", "only the broker's lower bound"],
)
def test_going_blind_does_not_resolve_a_page_but_seeing_an_empty_queue_does(blindness):
    check(series(blindness), firing_at("75s", ("QmonQueueLate", PAGE)), firing_at("95s"))


def test_losing_every_exporter_does_not_resolve_a_page():
    gone = everything_ends(HEALTHY | {AGE: 99, THREADS: 0})
    pages = (
        ("QmonQueueLate", PAGE),
        ("QmonQueueHasNoWorkers", PAGE),
        ("QmonExporterAbsent", {"severity": "page"}),
    )
    check(series(gone), firing_at("10m", *pages))


def test_one_blind_exporter_beside_one_that_sees_pages_nobody():
    inputs = series(DATABASE_GOES, instances=["one"]) + series({}, instances=["two"])
    check(inputs, firing_at("3m", ("QmonSourceDown", {"source": "database", "severity": "ticket"})))


def test_exporters_that_disagree_on_a_threshold_do_not_break_the_rule():
    stricter = {AGE: 20, f'qmon_queue_age_threshold_seconds{{{FAST}, severity="ticket"}}': 10}
    check(
        series({AGE: 20}, instances=["one"]) + series(stricter, instances=["two"]),
        firing_at("20s", ("QmonQueueLate", TICKET)),
    )


def test_an_exporter_that_was_never_scraped_is_a_ticket():
    check([], firing_at("2m", ("QmonExporterAbsent", {"job": "", "severity": "ticket"})))


def test_every_alert_has_its_section_in_the_runbook():
    assert re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == ALERTS
    assert [rule["annotations"]["runbook"] for rule in RULES if "alert" in rule] == [
        f"docs/runbook.md#{name.lower()}" for name in ALERTS
    ]


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [("severity=page", "page"), ("severity=ticket", "ticket"), ("alertname=Other", "ticket")],
)
def test_severity_chooses_the_receiver(labels, receiver):
    result = tool("amtool", "config", "routes", "test", f"--config.file={EXPORTER}/alertmanager.yml", labels)
    assert (result.returncode, result.stdout.strip()) == (0, receiver)


def test_one_cause_leaves_one_alert_to_notify_of():
    bulk = {"queue_name": "bulk", "severity": "ticket"}
    database = ("QmonSourceDown", {"source": "database", "severity": "ticket"})
    causes = {
        "database": [("QmonQueueAgeUnknown", PAGE), ("QmonQueueAgeUnknown", bulk), database],
        "database, no pager": [database, ("QmonQueueAgeUnknown", bulk)],
        "workers": [
            ("QmonQueueHasNoWorkers", PAGE),
            ("QmonQueueLate", PAGE),
            ("QmonQueueStarved", TICKET),
            ("QmonInferredTimeouts", ACTOR),
        ],
        "slow actor": [
            (name, ACTOR) for name in ("QmonInteractiveTimeouts", "QmonDeadLetters", "QmonFailureRatioHigh")
        ],
        "another application": [("QmonQueueLate", PAGE)],
    }
    with required_programs(), Webhook() as webhook, Alertmanager(webhook) as alertmanager:
        for job, alerts in causes.items():
            for name, labels in alerts:
                pairs = (
                    f'{key}="{value}"' for key, value in (labels | {"job": job, "alertname": name}).items()
                )
                assert (
                    tool(
                        "amtool", f"--alertmanager.url={alertmanager.url}", "alert", "add", *pairs
                    ).returncode
                    == 0
                )

        def audible():
            alerts = json.loads(fetch(f"{alertmanager.url}/api/v2/alerts?inhibited=false"))
            return sorted((alert["labels"]["job"], alert["labels"]["alertname"]) for alert in alerts)

        wait_until_equal(audible, sorted((job, alerts[0][0]) for job, alerts in causes.items()))


def test_an_exporter_that_starts_without_its_database_brings_no_default_thresholds():
    limit = f'qmon_queue_age_threshold_seconds{{{FAST}, severity="page"}}'
    cold = series({DATABASE: 0, AGE: "stale", BULK_AGE: "stale"}, instances=["cold"])
    check(cold + series({AGE: 60, limit: 300}, instances=["warm"]), firing_at("50s"))

    # The only exporter restarts during an outage, and no longer knows the paging queue.
    restarted = series(DATABASE_GOES | {limit: "30x30 stale"})
    bulk = {"queue_name": "bulk", "pool": "bulk", "severity": "ticket"}
    down = "QmonSourceDown", {"source": "database", "severity": "ticket"}
    check(restarted, firing_at("5m", ("QmonQueueAgeUnknown", PAGE), ("QmonQueueAgeUnknown", bulk), down))
