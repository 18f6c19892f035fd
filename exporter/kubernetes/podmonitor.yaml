apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: dramatiq-qmon
spec:
  # This label becomes `job`, which keeps applications apart in the rules and the dashboard.
  jobLabel: dramatiq-qmon/application
  selector:
    matchExpressions:
      - key: dramatiq-qmon/application
        operator: Exists
  podMetricsEndpoints:
    - port: qmon-metrics
      interval: 5s
      scrapeTimeout: 4s
