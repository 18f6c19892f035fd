# The host names are those of compose.yml.
rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # One job for each application. All of its exporters go under that job.
  - job_name: dramatiq-qmon
    # A longer interval delays a page by as much.
    scrape_interval: 5s
    scrape_timeout: 4s
    static_configs:
      - targets: ["exporter:19191"]
