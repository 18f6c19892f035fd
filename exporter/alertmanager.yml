# Routes for dramatiq-qmon's alerts. Replace the two webhooks with your pager and your ticket system.
route:
  receiver: ticket
  group_by: [cluster, namespace, job, alertname]
  # Long enough for the alert of a cause to arrive and hold back those of its effects.
  group_wait: 1m
  group_interval: 10m
  repeat_interval: 12h
  routes:
    - matchers: [severity="page"]
      receiver: page
      # With scrapes and rules every 5 s and the rule's 10 s, a breach is sent within 25 s.
      group_wait: 2s
      group_interval: 5s
      repeat_interval: 1h

receivers:
  - name: page
    webhook_configs:
      - url: http://127.0.0.1:5001/page
  - name: ticket
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket

# One cause, one notification. No ticket ever holds back a page.
inhibit_rules:
  - source_matchers: [alertname="QmonExporterAbsent"]
    target_matchers: [alertname=~"Qmon.+", alertname!="QmonExporterAbsent", severity="ticket"]
    equal: [cluster, namespace, job]

  # The database is down.
  - source_matchers: [alertname="QmonQueueAgeUnknown", severity="page"]
    target_matchers: [alertname=~"QmonQueueAgeUnknown|QmonSourceDown", source!="broker", severity="ticket"]
    equal: [cluster, namespace, job]
  - source_matchers: [alertname="QmonSourceDown", source="database"]
    target_matchers: [alertname=~"QmonQueueAgeUnknown|QmonRecordsLagging", severity="ticket"]
    equal: [cluster, namespace, job]
  - source_matchers: [alertname="QmonRecordsDropped"]
    target_matchers: [alertname="QmonRecordsLagging"]
    equal: [cluster, namespace, job]

  # Nothing takes a queue's jobs.
  - source_matchers: [alertname="QmonQueueHasNoWorkers"]
    target_matchers: [alertname="QmonQueueLate"]
    equal: [cluster, namespace, job, queue_name, severity]
  - source_matchers: [alertname="QmonQueueHasNoWorkers"]
    target_matchers: [alertname=~"QmonQueueStarved|QmonInferredTimeouts|QmonProbeFailed"]
    equal: [cluster, namespace, job, queue_name]
  - source_matchers: [alertname=~"QmonQueueLate|QmonStuckJobs"]
    target_matchers: [alertname=~"QmonQueueStarved|QmonProbeFailed"]
    equal: [cluster, namespace, job, queue_name]

  # One actor is in trouble.
  - source_matchers: [alertname="QmonInteractiveTimeouts"]
    target_matchers: [alertname=~"QmonFailureRatioHigh|QmonDeadLetters"]
    equal: [cluster, namespace, job, queue_name, actor_name]
  - source_matchers: [alertname="QmonDeadLetters"]
    target_matchers: [alertname="QmonFailureRatioHigh"]
    equal: [cluster, namespace, job, queue_name, actor_name]
  - source_matchers: [alertname="QmonInferredTimeouts"]
    target_matchers: [alertname="QmonDuplicateRuns"]
    equal: [cluster, namespace, job, queue_name, actor_name]
