# One for each application. Its `job` label is <namespace>/<name>, which keeps applications apart.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: shop
spec:
  selector:
    matchLabels:
      dramatiq-qmon/application: shop
  podMetricsEndpoints:
    - port: qmon-metrics
      interval: 5s
      scrapeTimeout: 4s
