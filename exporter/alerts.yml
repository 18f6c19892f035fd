# Alert rules for dramatiq-qmon. docs/runbook.md says what to do about each.
#
# An application is one value of (cluster, namespace, job), so scrape each under a job name of its own. Its
# exporters all report the same values, and the rules take the highest, so that one alert fires.
# Thresholds and severities come from the exporter: a new pool needs no new rule.
groups:
  - name: qmon-promises
    interval: 5s
    rules:
      - record: queue:qmon_age_seconds:max
        expr: max by (cluster, namespace, job, queue_name) (qmon_queue_oldest_age_seconds)

      # An exporter that has never reached its database knows only the default thresholds.
      - record: queue:qmon_threshold_seconds:stored
        expr: |
          min by (cluster, namespace, job, queue_name, pool, severity) (
            qmon_queue_age_threshold_seconds
            unless ignoring (queue_name, pool, severity, source) qmon_source_up{source="database"} == 0
          )

      # One series a queue, also while exporters disagree. In an outage, the thresholds from before it.
      - record: queue:qmon_threshold_seconds:min
        expr: |
          bottomk by (cluster, namespace, job, queue_name) (1,
            queue:qmon_threshold_seconds:stored
            or on (cluster, namespace, job) (
              last_over_time(queue:qmon_threshold_seconds:stored[1h]) and on (cluster, namespace, job) qmon_source_up
            )
            or on (cluster, namespace, job)
              min by (cluster, namespace, job, queue_name, pool, severity) (qmon_queue_age_threshold_seconds)
          )

      # Queues that no exporter can see, for up to an hour after the last one went. Without the database,
      # an age is only what the broker proves, and may be far too low.
      - record: queue:qmon_age_hidden:present
        expr: |
          group by (cluster, namespace, job, queue_name) (last_over_time(queue:qmon_threshold_seconds:min[1h]))
          unless on (cluster, namespace, job, queue_name) (
            qmon_queue_oldest_age_seconds
            unless ignoring (queue_name, pool, source) qmon_source_up{source="database"} == 0
          )

      # Its second half keeps it firing while the age is hidden: going blind is no all-clear.
      - alert: QmonQueueLate
        expr: |
          (
            queue:qmon_age_seconds:max
            > on (cluster, namespace, job, queue_name) group_left (pool, severity) queue:qmon_threshold_seconds:min
          )
          or (
            max by (cluster, namespace, job, queue_name, pool, severity) (ALERTS{alertname="QmonQueueLate", alertstate="firing"})
            and on (cluster, namespace, job, queue_name) queue:qmon_age_hidden:present
          )
        for: 10s
        annotations:
          summary: >-
            Jobs on {{ $labels.queue_name }} (pool {{ $labels.pool }}) wait longer than they may
          description: &age_and_threshold >-
            Age: {{ with printf "queue:qmon_age_seconds:max{cluster=%q,namespace=%q,job=%q,queue_name=%q}" $labels.cluster $labels.namespace $labels.job $labels.queue_name | query }}{{ . | first | value | humanizeDuration }}{{ else }}unknown{{ end }}.
            Threshold: {{ with printf "queue:qmon_threshold_seconds:min{cluster=%q,namespace=%q,job=%q,queue_name=%q}" $labels.cluster $labels.namespace $labels.job $labels.queue_name | query }}{{ . | first | value | humanizeDuration }}{{ else }}unknown{{ end }}.
          runbook: docs/runbook.md#qmonqueuelate

      - alert: QmonQueueHasNoWorkers
        expr: |
          (
            queue:qmon_threshold_seconds:min
            and on (cluster, namespace, job, queue_name) queue:qmon_age_seconds:max > 0
            and on (cluster, namespace, job, queue_name) max by (cluster, namespace, job, queue_name) (qmon_queue_threads) == 0
          )
          or (
            max by (cluster, namespace, job, queue_name, pool, severity) (ALERTS{alertname="QmonQueueHasNoWorkers", alertstate="firing"})
            and on (cluster, namespace, job, queue_name) queue:qmon_age_hidden:present
          )
        for: 15s
        annotations:
          summary: >-
            Jobs wait on {{ $labels.queue_name }} (pool {{ $labels.pool }}), and no worker takes them
          description: *age_and_threshold
          runbook: docs/runbook.md#qmonqueuehasnoworkers

      # Long enough for a database to restart and its workers to reconnect.
      - alert: QmonQueueAgeUnknown
        expr: |
          queue:qmon_threshold_seconds:min and on (cluster, namespace, job, queue_name) queue:qmon_age_hidden:present
        for: 1m
        annotations:
          summary: >-
            Nobody can tell how long jobs wait on {{ $labels.queue_name }} (pool {{ $labels.pool }})
          description: *age_and_threshold
          runbook: docs/runbook.md#qmonqueueageunknown

  - name: qmon-health
    interval: 15s
    rules:
      # It pages if the application had a paging queue within the last day.
      - alert: QmonExporterAbsent
        expr: |
          (
            label_replace(group by (cluster, namespace, job) (last_over_time(queue:qmon_threshold_seconds:min{severity="page"}[1d])), "severity", "page", "", "")
            or on (cluster, namespace, job) label_replace(group by (cluster, namespace, job) (last_over_time(qmon_source_up[1d])), "severity", "ticket", "", "")
          )
          unless on (cluster, namespace, job) qmon_source_up
          or label_replace(absent_over_time(qmon_source_up[1d]), "severity", "ticket", "", "")
        for: 1m
        annotations:
          summary: >-
            No exporter answers{{ with $labels.job }} for {{ . }}{{ end }}, so no queue is watched
          runbook: docs/runbook.md#qmonexporterabsent

      # Twice the time limit of a bulk job.
      - alert: QmonQueueStarved
        expr: |
          group by (cluster, namespace, job, queue_name, pool) (queue:qmon_threshold_seconds:min)
          and on (cluster, namespace, job, queue_name) max by (cluster, namespace, job, queue_name) (increase(qmon_starts_total[30m])) == 0
          and on (cluster, namespace, job, queue_name) queue:qmon_age_seconds:max > 30 * 60
        labels:
          severity: ticket
        annotations:
          summary: >-
            Jobs wait on {{ $labels.queue_name }} (pool {{ $labels.pool }}), and none has started for 30 minutes
          description: *age_and_threshold
          runbook: docs/runbook.md#qmonqueuestarved

      - record: actor:qmon_attempts:increase10m
        expr: max by (cluster, namespace, job, queue_name, actor_name, status) (increase(qmon_attempts_total{status!~"skipped|cancelled"}[10m]))

      - alert: QmonFailureRatioHigh
        expr: |
          (
            (sum without (status) (actor:qmon_attempts:increase10m{status=~"failed|timeout"}) >= 5)
            / sum without (status) (actor:qmon_attempts:increase10m) > 0.1
          )
          * on (cluster, namespace, job, queue_name) group_left (pool) group by (cluster, namespace, job, queue_name, pool) (queue:qmon_threshold_seconds:min)
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the attempts of {{ $labels.actor_name }} on {{ $labels.queue_name }} (pool {{ $labels.pool }}) fail
          runbook: docs/runbook.md#qmonfailureratiohigh

      - alert: QmonInteractiveTimeouts
        expr: |
          sum without (status) (actor:qmon_attempts:increase10m{status="timeout"} > 0)
          * on (cluster, namespace, job, queue_name) group_left (pool) group by (cluster, namespace, job, queue_name, pool) (queue:qmon_threshold_seconds:min{pool="interactive"})
        labels:
          severity: ticket
        annotations:
          summary: >-
            {{ $labels.actor_name }} ran past its time limit on {{ $labels.queue_name }} (pool {{ $labels.pool }})
          runbook: docs/runbook.md#qmoninteractivetimeouts

      - alert: QmonDeadLetters
        expr: |
          max by (cluster, namespace, job, queue_name, actor_name) (increase(qmon_dead_letters_total[10m]) > 0)
          * on (cluster, namespace, job, queue_name) group_left (pool) group by (cluster, namespace, job, queue_name, pool) (queue:qmon_threshold_seconds:min)
        labels:
          severity: ticket
        annotations:
          summary: >-
            Jobs of {{ $labels.actor_name }} on {{ $labels.queue_name }} (pool {{ $labels.pool }}) were dead-lettered
          runbook: docs/runbook.md#qmondeadletters

      - alert: QmonInferredTimeouts
        expr: |
          max by (cluster, namespace, job, queue_name, actor_name) (increase(qmon_inferred_timeouts_total[10m]) > 0)
          * on (cluster, namespace, job, queue_name) group_left (pool) group by (cluster, namespace, job, queue_name, pool) (queue:qmon_threshold_seconds:min)
        labels:
          severity: ticket
        annotations:
          summary: >-
            Attempts of {{ $labels.actor_name }} on {{ $labels.queue_name }} (pool {{ $labels.pool }}) never reported
          runbook: docs/runbook.md#qmoninferredtimeouts

      - alert: QmonDuplicateRuns
        expr: |
          max by (cluster, namespace, job, queue_name, actor_name) (increase(qmon_duplicate_runs_total[10m]) > 0)
          * on (cluster, namespace, job, queue_name) group_left (pool) group by (cluster, namespace, job, queue_name, pool) (queue:qmon_threshold_seconds:min)
        labels:
          severity: ticket
        annotations:
          summary: >-
            Jobs of {{ $labels.actor_name }} on {{ $labels.queue_name }} (pool {{ $labels.pool }}) ran twice
          runbook: docs/runbook.md#qmonduplicateruns

      - alert: QmonStuckJobs
        expr: |
          max by (cluster, namespace, job, queue_name) (qmon_stuck_jobs > 0)
          * on (cluster, namespace, job, queue_name) group_left (pool) group by (cluster, namespace, job, queue_name, pool) (queue:qmon_threshold_seconds:min)
        for: 1m
        labels:
          severity: ticket
        annotations:
          summary: >-
            {{ $value }} stuck on {{ $labels.queue_name }} (pool {{ $labels.pool }}), long past their time limit
          runbook: docs/runbook.md#qmonstuckjobs

      # A ticket: where a promise is really broken, the age pages.
      - alert: QmonProbeFailed
        expr: |
          max by (cluster, namespace, job, queue_name, pool) (
            qmon_probe_success == 0 and time() - qmon_probe_timestamp_seconds < 3600
          )
        labels:
          severity: ticket
        annotations:
          summary: >-
            The latest probe of {{ $labels.queue_name }} (pool {{ $labels.pool }}) did not start in time
          description: *age_and_threshold
          runbook: docs/runbook.md#qmonprobefailed

      - alert: QmonMisconfigured
        expr: |
          max by (cluster, namespace, job, reason) (qmon_misconfigured) == 1
        for: 1m
        labels:
          severity: ticket
        annotations:
          summary: >-
            The monitor of {{ $labels.job }} is misconfigured: {{ $labels.reason }}
          runbook: docs/runbook.md#qmonmisconfigured

      - alert: QmonSourceDown
        expr: |
          min by (cluster, namespace, job, source) (qmon_source_up) == 0
        for: 1m
        labels:
          severity: ticket
        annotations:
          summary: >-
            An exporter of {{ $labels.job }} cannot use its {{ $labels.source }}
          runbook: docs/runbook.md#qmonsourcedown

      - alert: QmonRecordsDropped
        expr: |
          max by (cluster, namespace, job) (increase(qmon_records_dropped_total[10m])) > 0
        labels:
          severity: ticket
        annotations:
          summary: >-
            Records of {{ $labels.job }} were dropped, so its history has gaps
          runbook: docs/runbook.md#qmonrecordsdropped

      - alert: QmonRecordsLagging
        expr: |
          max by (cluster, namespace, job) (qmon_journal_lag_seconds) > 60
        for: 2m
        labels:
          severity: ticket
        annotations:
          summary: >-
            Records of {{ $labels.job }} are stored {{ $value | humanizeDuration }} late
          runbook: docs/runbook.md#qmonrecordslagging
