# Adds workers once the oldest job has used a third of its threshold.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker-interactive
spec:
  scaleTargetRef:
    name: worker-interactive
  minReplicaCount: 1
  maxReplicaCount: 10
  triggers:
    - type: prometheus
      # An age is no amount of work to divide among replicas.
      metricType: Value
      metadata:
        serverAddress: http://prometheus-operated:9090
        query: >-
          max(qmon_queue_oldest_age_seconds{job="default/shop", queue_name="interactive"})
          / min(qmon_queue_age_threshold_seconds{job="default/shop", queue_name="interactive"})
        threshold: "0.33"
        # An unknown age must not read as 0 and scale the pool down.
        ignoreNullValues: "false"
