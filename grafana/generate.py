"""Prints the dashboard: python grafana/generate.py > grafana/dramatiq-qmon.json

An application's exporters all report the same values, so every query takes their highest before it adds up.
"""

import json
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as choices
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = choices.DataSourceRef(type_val="prometheus", uid="${datasource}")

JOB = 'job="$job"'
QUEUES = f'{JOB}, queue_name=~"$queue"'
ACTORS = f'{QUEUES}, actor_name=~"$actor"'
AGE = f"max by (queue_name, pool) (qmon_queue_oldest_age_seconds{{{QUEUES}}})"
#: The queues whose age is more than what the broker alone proves.
SEEN = f"""group by (queue_name) (qmon_queue_oldest_age_seconds{{{QUEUES}}} \
unless ignoring (queue_name, pool, source) qmon_source_up{{{JOB}, source="database"}} == 0)"""
THRESHOLD = f"min by (queue_name, pool) (qmon_queue_age_threshold_seconds{{{QUEUES}}})"
EXACT = f"max by (queue_name, pool) (qmon_queue_age_exact{{{QUEUES}}})"


def rate(metric: str, selector: str, labels: str) -> str:
    return f"max by ({labels}) (rate({metric}{{{selector}}}[$__rate_interval]))"


def over_range(metric: str, selector: str, labels: str) -> str:
    return f"max by ({labels}) (increase({metric}{{{selector}}}[$__range]))"


def colours(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    thresholds = [models.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(thresholds)


def words(texts: dict[str, str]) -> list[Any]:
    return [
        models.ValueMap(
            options={value: models.ValueMappingResult(text=text) for value, text in texts.items()}
        )
    ]


def panel(kind: Any, title: str, description: str, unit: str, width: int, queries: dict[str, str]) -> Any:
    """`queries` are by legend. All but time series show the present moment."""
    result = (
        kind.Panel().title(title).description(description).unit(unit).span(width).height(8).datasource(SOURCE)
    )
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = (
            prometheus.Dataquery().datasource(SOURCE).ref_id(letter).expr(expression).legend_format(legend)
        )
        query = query.range() if kind is timeseries else query.instant()
        result.with_target(query.format(PromQueryFormat.TABLE) if kind is table else query)
    if kind is timeseries:
        legend = common.VizLegendOptions().show_legend(True).display_mode(choices.LegendDisplayMode.LIST)
        result.min(0).legend(legend.placement(choices.LegendPlacement.BOTTOM))
    elif kind is not table:
        result.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        result.orientation(choices.VizOrientation.HORIZONTAL)
    return result


def promises() -> list[Any]:
    used_colours = colours((None, "green"), (0.7, "orange"), (1, "red"))
    verdict = panel(
        stat,
        "Is any promise broken?",
        "Queues whose oldest job has waited longer than their threshold, and queues whose age is unknown.",
        "none",
        4,
        {
            "Late queues": f"sum({AGE} > bool {THRESHOLD})",
            "Unknown ages": f"count({THRESHOLD}) - (count({SEEN}) or vector(0))",
        },
    )
    verdict.thresholds(colours((None, "green"), (1, "red"))).color_mode(choices.BigValueColorMode.BACKGROUND)
    verdict.text_mode(choices.BigValueTextMode.VALUE_AND_NAME).graph_mode(choices.BigValueGraphMode.NONE)
    verdict.mappings(
        [
            models.SpecialValueMap(
                options=models.DashboardSpecialValueMapOptions(
                    match=models.SpecialValueMatch.NULL,
                    result=models.ValueMappingResult(text="unknown", color="orange"),
                )
            )
        ]
    )

    columns = {"Age": AGE, "Threshold": THRESHOLD, "Used": f"{AGE} / {THRESHOLD}", "Age is": EXACT}
    ages = panel(
        table,
        "Age against threshold",
        "How long each queue's oldest job has waited, and how long it may.",
        "s",
        11,
        columns,
    )
    names = {"queue_name": "Queue", "pool": "Pool"} | {
        f"Value #{letter}": name for letter, name in zip("ABCD", columns, strict=True)
    }
    layout = {
        "excludeByName": {"Time": True},
        "renameByName": names,
        "indexByName": {name: index for index, name in enumerate(names)},
    }
    ages.with_transformation(models.DataTransformerConfig(id_val="merge", options={}))
    ages.with_transformation(models.DataTransformerConfig(id_val="organize", options=layout))
    ages.no_value("unknown").sort_by([common.TableSortByFieldState().display_name("Used").desc(True)])
    gauge = {
        "unit": "percentunit",
        "min": 0,
        "max": 1,
        "thresholds": used_colours.build(),
        "custom.cellOptions": {"type": "gauge", "mode": "basic"},
    }
    for column, properties in (
        ("Used", gauge),
        ("Age is", {"mappings": words({"1": "exact", "0": "at least"})}),
    ):
        ages.override_by_name(
            column, [models.DynamicConfigValue(id_val=key, value=value) for key, value in properties.items()]
        )

    history = panel(
        timeseries,
        "Share of threshold used",
        "Each queue's age over its own threshold. Above 100% it is late; a gap is an unknown age.",
        "percentunit",
        9,
        {"{{queue_name}}": f"{AGE} / {THRESHOLD}"},
    )
    history.thresholds(colours((None, "green"), (1, "red"))).axis_soft_max(1.1)
    history.thresholds_style(
        common.GraphThresholdsStyleConfig().mode(choices.GraphThresholdsStyleMode.DASHED)
    )
    return [verdict, ages, history]


def waiting() -> list[Any]:
    buckets = rate("qmon_attempt_wait_seconds_bucket", QUEUES, "queue_name, le")
    starts = rate("qmon_attempt_wait_seconds_count", QUEUES, "queue_name")
    own_bucket = f'label_replace(qmon_queue_wait_bound_info{{{QUEUES}}}, "le", "$1", "bound", "(.*)")'
    in_time = f"min by (queue_name) ({buckets} and on (queue_name, le) {own_bucket}) / ({starts} > 0)"
    percentiles = {
        f"{{{{queue_name}}}} p{p}": f"histogram_quantile({p / 100}, {buckets})" for p in (50, 95, 99)
    }
    jobs = f"sum by (state) (max by (queue_name, state) (qmon_queue_jobs{{{QUEUES}}}))"
    threads = f"max by (queue_name, state) (qmon_queue_threads{{{QUEUES}}})"
    taken = f'max by (queue_name) (qmon_queue_threads{{{QUEUES}, state="busy"}})'
    passed = {"{{queue_name}}": f"min by (queue_name) (qmon_probe_success{{{QUEUES}}})"}
    verdicts = panel(
        stat, "Latest probe", "Whether it started within the queue's threshold.", "none", 8, passed
    )
    verdicts.text_mode(choices.BigValueTextMode.VALUE_AND_NAME).graph_mode(choices.BigValueGraphMode.NONE)
    busy = f"{taken} / (sum by (queue_name) ({threads}) > 0)"
    return [
        panel(
            timeseries,
            "Wait",
            "From ready to start, for the jobs that started. Estimated from buckets.",
            "s",
            12,
            percentiles,
        ),
        panel(
            timeseries,
            "Started within threshold",
            "Of the jobs that started. A lower bound if the threshold is not a bucket's bound.",
            "percentunit",
            12,
            {"{{queue_name}}": in_time},
        ).max(1),
        panel(
            timeseries,
            "Jobs by state",
            "Waiting includes the jobs that workers have prefetched.",
            "short",
            12,
            {"{{state}}": jobs},
        ),
        panel(
            timeseries,
            "Busy threads",
            "Of the threads that take each queue's jobs. A gap means no workers.",
            "percentunit",
            12,
            {"{{queue_name}}": busy},
        ).max(1),
        panel(
            timeseries,
            "Probes",
            "How long the latest `qmon probe` of each queue took to start. Empty until one is run.",
            "s",
            16,
            {"{{queue_name}}": f"max by (queue_name) (qmon_probe_wait_seconds{{{QUEUES}}})"},
        ),
        verdicts.mappings(words({"1": "passed", "0": "failed"})).thresholds(
            colours((None, "red"), (1, "green"))
        ),
    ]


def work() -> list[Any]:
    outcomes = f"sum by (status) ({rate('qmon_attempts_total', ACTORS, 'queue_name, actor_name, status')})"
    durations = over_range("qmon_attempt_duration_seconds_bucket", ACTORS, "queue_name, actor_name, le")
    slowest = f"topk(10, histogram_quantile(0.95, sum by (actor_name, le) ({durations})) > 0)"
    failures = over_range(
        "qmon_attempts_total", f'{ACTORS}, status=~"failed|timeout"', "queue_name, actor_name, status"
    )
    failing = f"topk(10, round(sum by (actor_name) ({failures})))"
    rankings = [
        panel(
            bargauge,
            "Slowest actors",
            "95th percentile of duration over the time range. Estimated from buckets; `qmon stats` is finer.",
            "s",
            6,
            {"{{actor_name}}": f"sort_desc({slowest})"},
        ),
        panel(
            bargauge,
            "Most failing actors",
            "Failed and timed-out attempts over the time range.",
            "short",
            6,
            {"{{actor_name}}": f"sort_desc({failing})"},
        ),
    ]
    throughput = panel(
        timeseries,
        "Throughput by outcome",
        "Attempts that ended, per second.",
        "ops",
        12,
        {"{{status}}": outcomes},
    )
    for status, colour in (
        ("completed", "green"),
        ("failed", "red"),
        ("timeout", "orange"),
        ("skipped", "blue"),
    ):
        throughput.override_by_name(
            status, [models.DynamicConfigValue(id_val="color", value={"mode": "fixed", "fixedColor": colour})]
        )
    return [throughput, *(ranking.min(0).thresholds(colours((None, "blue"))) for ranking in rankings)]


def health() -> list[Any]:
    checks = {
        "{{source}}": f"min by (source) (qmon_source_up{{{JOB}}})",
        "set-up": f"1 - max(qmon_misconfigured{{{JOB}}})",
    }
    sources = panel(
        stat,
        "Sources and set-up",
        "Whether every exporter can use its database and broker, and they are the right ones.",
        "none",
        6,
        checks,
    )
    sources.mappings(words({"1": "ok", "0": "broken"})).thresholds(colours((None, "red"), (1, "green")))
    sources.text_mode(choices.BigValueTextMode.VALUE_AND_NAME).graph_mode(choices.BigValueGraphMode.NONE)
    events = {
        name.replace("_", " "): f"sum({rate(f'qmon_{name}_total', ACTORS, 'queue_name, actor_name')})"
        for name in ("dead_letters", "inferred_timeouts", "duplicate_runs")
    } | {"dropped records": rate("qmon_records_dropped_total", JOB, "job")}
    odd_jobs = {
        name: f"sum(max by (queue_name) ({metric}{{{QUEUES}}}))"
        for name, metric in (("stuck", "qmon_stuck_jobs"), ("untracked", "qmon_queue_untracked_jobs"))
    }
    return [
        sources,
        panel(
            timeseries,
            "Journal lag",
            "How far the slowest process's stored records trail its work.",
            "s",
            6,
            {"lag": f"max(qmon_journal_lag_seconds{{{JOB}}})"},
        ),
        panel(timeseries, "Losses and repeats", "Per second. All of these should be 0.", "ops", 6, events),
        panel(
            timeseries,
            "Stuck and untracked jobs",
            "Jobs long past their time limit, and waiting jobs that have no row.",
            "short",
            6,
            odd_jobs,
        ),
    ]


def variable(name: str, series: str, label: str, *, multi: bool = True) -> dashboard.QueryVariable:
    result = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
    )
    result.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(models.VariableSort.ALPHABETICAL_ASC)
    if multi:
        result.multi(True).include_all(True).current(models.VariableOption(text="All", value="$__all"))
    return result


def build() -> models.Dashboard:
    board = (
        dashboard.Dashboard("dramatiq-qmon")
        .uid("dramatiq-qmon")
        .tags(["dramatiq"])
        .refresh("10s")
        .time("now-1h", "now")
    )
    board.description("How long jobs wait, against what their pools promise.").tooltip(
        models.DashboardCursorSync.CROSSHAIR
    )
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.with_variable(variable("job", "qmon_source_up", "job", multi=False))
    board.with_variable(variable("pool", f"qmon_queue_age_threshold_seconds{{{JOB}}}", "pool"))
    # Counters have no pool label, so a pool takes effect through the queues that it leaves to choose from.
    board.with_variable(
        variable("queue", f'qmon_queue_age_threshold_seconds{{{JOB}, pool=~"$pool"}}', "queue_name")
    )
    board.with_variable(variable("actor", f"qmon_releases_total{{{QUEUES}}}", "actor_name").all_value(".*"))
    rows = {
        "Promises": promises(),
        "Waiting": waiting(),
        "Work": work(),
        "The monitor's own health": health(),
    }
    for row_number, (title, panels) in enumerate(rows.items(), start=1):
        board.with_row(dashboard.Row(title).id(10 * row_number))
        for number, one in enumerate(panels, start=1):
            board.with_panel(one.id(10 * row_number + number))
    return board.build()


if __name__ == "__main__":
    print(json.dumps(json.loads(JSONEncoder().encode(build())), indent=2, sort_keys=True))
