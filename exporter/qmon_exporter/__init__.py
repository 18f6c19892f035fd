"""The sidecar that publishes queue ages and totals to Prometheus."""
