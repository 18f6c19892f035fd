"""Configuration that keeps pools running, for four process managers."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from typing import NamedTuple

_IMAGE = "registry.example/your-application:latest"


class Service(NamedTuple):
    pool_name: str
    #: What follows `qmon`.
    arguments: list[str]
    stop_seconds: int

    @property
    def name(self) -> str:
        return f"worker-{self.pool_name}".lower().replace("_", "-").replace(".", "-")

    @property
    def local_command(self) -> list[str]:
        return [sys.executable, "-m", "dramatiq_qmon", *self.arguments]


def _supervisor(service: Service) -> str:
    return f"""\
[program:{service.name}]
command={shlex.join(service.local_command).replace("%", "%%")}
directory={os.getcwd().replace("%", "%%")}
autorestart=true
redirect_stderr=true
stopsignal=TERM
stopwaitsecs={service.stop_seconds}
killasgroup=true
"""


def _systemd(service: Service) -> str:
    words = (
        json.dumps(word, ensure_ascii=False).replace("%", "%%").replace("$", "$$")
        for word in service.local_command
    )
    return f"""\
# /etc/systemd/system/{service.name}.service
[Unit]
Description=Dramatiq workers of the {service.pool_name} pool
After=network-online.target

[Service]
User={os.getuid()}
WorkingDirectory={os.getcwd().replace("%", "%%")}
ExecStart={" ".join(words)}
Restart=always
# Only the main process gets SIGTERM, since a worker takes a second one as a kill.
KillMode=mixed
TimeoutStopSec={service.stop_seconds}

[Install]
WantedBy=multi-user.target
"""


def _in_image(service: Service) -> str:
    # Compose and Kubernetes both expand variables, and both take a doubled sign as a plain one.
    return json.dumps(["qmon", *service.arguments]).replace("$", "$$")


def _compose(service: Service) -> str:
    return f"""\
  {service.name}:
    image: {_IMAGE}
    command: {_in_image(service)}
    restart: unless-stopped
    stop_grace_period: {service.stop_seconds}s
"""


def _kubernetes(service: Service) -> str:
    return f"""\
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {service.name}
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: {service.name}
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: {service.stop_seconds}
      containers:
        - name: worker
          image: {_IMAGE}
          command: {_in_image(service)}
          env:
            - name: QMON_JOURNAL_DIR
              value: /var/lib/qmon
          volumeMounts:
            - name: qmon-journal
              mountPath: /var/lib/qmon
      volumes:
        - name: qmon-journal
          emptyDir: {{}}
"""


MANAGERS: dict[str, Callable[[Service], str]] = {
    "supervisor": _supervisor,
    "systemd": _systemd,
    "compose": _compose,
    "kubernetes": _kubernetes,
}


def configuration(manager: str, services: list[Service]) -> str:
    return ("services:\n" if manager == "compose" else "") + "\n".join(map(MANAGERS[manager], services))
