# The whole stack with an example workload, to try out: docker compose --file exporter/compose.yml up --build
# Grafana is then on http://localhost:3000. Every port is on loopback only.
name: dramatiq-qmon

x-application: &application
  build:
    context: ..
    dockerfile: exporter/Dockerfile
  environment:
    QMON_DATABASE_URL: postgresql://qmon:qmon@postgres/qmon
    QMON_BROKER_URL: redis://redis:6379/0
  depends_on: [postgres, redis]
  restart: unless-stopped

x-example: &example
  <<: *application
  working_dir: /examples
  volumes: ["../examples:/examples:ro"]
  healthcheck:
    disable: true

services:
  exporter:
    <<: *application
    ports: ["127.0.0.1:19191:19191"]

  worker:
    <<: *example
    entrypoint: [dramatiq, shop, --processes, "1", --threads, "4"]

  customers:
    <<: *example
    entrypoint: [python, shop.py]

  redis:
    image: redis:7

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: qmon
      POSTGRES_PASSWORD: qmon

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: ["./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/dramatiq-qmon.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dramatiq-qmon.json:/var/lib/grafana/dashboards/dramatiq-qmon.json:ro
    ports: ["127.0.0.1:3000:3000"]
