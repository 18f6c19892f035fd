apiVersion: 1
providers:
  - name: dramatiq-qmon
    type: file
    options:
      path: /var/lib/grafana/dashboards
