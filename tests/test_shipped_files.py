"""The dashboard and the deployment examples."""

import json
import sys

import kubernetes_validate
import pytest
import yaml

from .support.monitoring import EXPORTER, tool
from .support.processes import BIN, ROOT, run

DASHBOARD = ROOT / "grafana/dramatiq-qmon.json"


def load(name):
    return yaml.safe_load((EXPORTER / name).read_text())


def test_the_committed_dashboard_is_what_its_generator_prints():
    assert run(sys.executable, ROOT / "grafana/generate.py").stdout == DASHBOARD.read_text()


def test_the_dashboard_can_be_imported_or_provisioned_as_it_is():
    dashboard = json.loads(DASHBOARD.read_text())
    assert (dashboard["uid"], "__inputs" in dashboard) == ("dramatiq-qmon", False)
    assert [variable["name"] for variable in dashboard["templating"]["list"]] == [
        "datasource",
        "job",
        "pool",
        "queue",
        "actor",
    ]
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
    for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
        assert all([panel["description"], panel["fieldConfig"]["defaults"]["unit"]])
        assert panel["datasource"]["uid"] == "${datasource}"
        for expression in (target["expr"] for target in panel["targets"]):
            assert expression.count("rate(") == expression.count("[$__rate_interval]")
            assert expression.count("qmon_") == expression.count('job="$job"')


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("alerts", EXPORTER / "alerts.yml"),
        ("alertmanager", EXPORTER / "alertmanager.yml"),
        ("prometheus", EXPORTER / "prometheus.yml"),
        ("prometheus-rule", EXPORTER / "kubernetes/prometheusrule.yaml"),
        ("dashboard", DASHBOARD),
    ],
)
def test_the_command_prints_the_committed_file(name, path):
    assert run(BIN / "qmon", "config", name).stdout == path.read_text()


def test_the_kubernetes_rules_are_the_same_rules():
    assert load("kubernetes/prometheusrule.yaml")["spec"] == load("alerts.yml")


def test_prometheus_accepts_its_configuration_and_the_scalers_query(tmp_path):
    query = load("kubernetes/keda.yaml")["spec"]["triggers"][0]["metadata"]["query"]
    (tmp_path / "query.yml").write_text(
        yaml.safe_dump({"groups": [{"name": "a", "rules": [{"record": "b", "expr": query}]}]})
    )
    for arguments in ("config", EXPORTER / "prometheus.yml"), ("rules", "query.yml"):
        result = tool("promtool", "check", *arguments)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["exporter", "worker"])
def test_a_deployment_fits_the_kubernetes_schema_and_the_pod_monitor(name):
    deployment, monitor = load(f"kubernetes/{name}.yaml"), load("kubernetes/podmonitor.yaml")["spec"]
    kubernetes_validate.validate(deployment, kubernetes_validate.utils.latest_version(), strict=True)
    pod = deployment["spec"]["template"]
    ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
    assert ports == [{"name": monitor["podMetricsEndpoints"][0]["port"], "containerPort": 19191}]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_the_compose_file_mounts_files_that_exist_and_opens_no_port_to_the_network():
    services = load("compose.yml")["services"].values()
    assert all(
        (EXPORTER / volume.split(":")[0]).exists()
        for service in services
        for volume in service.get("volumes", [])
    )
    assert all(port.startswith("127.0.0.1:") for service in services for port in service.get("ports", []))
