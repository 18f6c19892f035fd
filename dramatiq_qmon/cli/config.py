"""`qmon config`"""

from importlib.resources import files
from textwrap import indent
from typing import Annotated

import typer

from ..text import parse_choice

_FILES = {
    "alerts": "alerts.yml",
    "prometheus-rule": "alerts.yml",
    "alertmanager": "alertmanager.yml",
    "prometheus": "prometheus.yml",
    "dashboard": "dramatiq-qmon.json",
}
_PROMETHEUS_RULE = """\
# Made by: qmon config prometheus-rule
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: dramatiq-qmon
spec:
"""


def config(name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(_FILES)}.")]) -> None:
    """Print the alert rules, the Grafana dashboard or another of the files that come with the exporter.

    Example: qmon config alerts > alerts.yml
    """
    try:
        name = parse_choice(*_FILES)(name)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="NAME") from None
    contents = files("dramatiq_qmon.cli").joinpath("bundled", _FILES[name]).read_text(encoding="utf-8")
    print(_PROMETHEUS_RULE + indent(contents, "  ") if name == "prometheus-rule" else contents, end="")
