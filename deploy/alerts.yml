# Prometheus's alert rules for Corral's workers. docs/monitoring.md explains the metrics.
# Every process reports the same gauges from SQL, so those are combined with max, not sum.
# The rules keep Prometheus's `job` label: give each app a job of its own.
groups:
  - name: corral
    rules:
      - alert: CorralNoWorker
        # With several apps, repeat this rule with {job="..."} for each.
        expr: absent(corral_ready)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker answers Prometheus.
          description: Check that `corral worker --metrics` runs, and that its ports are scraped.

      - alert: CorralWorkerNotReady
        expr: corral_ready == 0
        for: 15m # A worker that stops may wait 10 minutes for a call.
        labels: { severity: warning }
        annotations:
          summary: "The worker at {{ $labels.instance }} is not ready."
          description: Its /readyz says why.

      - alert: CorralNoWorkerReady
        expr: max by (job) (corral_ready) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No worker is ready.
          description: The database or Temporal may be away. Any worker's /readyz says why.

      - alert: CorralTaskHasNoWorker
        expr: >
          max by (job, task) (corral_backlog_runs{state="due"}) > 0
          and max by (job, task) (corral_task_workers) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Runs of {{ $labels.task }} are due, and no live worker runs that task."
          description: Start a worker that has its code and its group, or cancel the runs.

      - alert: CorralRunsOverdue
        expr: >
          max by (job, task) (corral_overdue_runs) > 0
          unless max by (job, task) (corral_task_workers) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} runs of {{ $labels.task }} are overdue."
          description: "`corral doctor` says what they wait for, and what to do."

      - alert: CorralLineHeld
        expr: max by (job, task) (corral_backlog_runs{state="held"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} jobs of {{ $labels.task }} wait behind a failed job."
          description: Retry or cancel the failed job. The dashboard's overview leads to it.

      # The next rules compare with both items and calls, since a flow has no items that are done,
      # and a statement makes no calls.
      - alert: CorralTaskFailing
        expr: >
          sum by (job, task) (rate(corral_items_failed[15m]))
          > 0.05 * sum by (job, task) (rate(corral_items_done[15m]))
          > 0.05 * sum by (job, task) (rate(corral_call_duration_seconds_count[15m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the work of {{ $labels.task }} fails for good."
          description: "`corral list --status failed` lists the runs."

      - alert: CorralTaskRetrying
        expr: >
          sum by (job, task) (rate(corral_retries_total[15m]))
          > 0.25 * sum by (job, task) (rate(corral_call_duration_seconds_count[15m]))
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the calls of {{ $labels.task }} are retries."
          description: The workers' logs have the errors.

      - alert: CorralTaskConflicting
        expr: >
          sum by (job, task) (rate(corral_conflicts_total[15m]))
          > 0.25 * sum by (job, task) (rate(corral_items_done[15m]))
          > 0.25 * sum by (job, task) (rate(corral_call_duration_seconds_count[15m]))
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.task }} keeps conflicting with other writers."
          description: Look for a row that all of its calls write, or put them in a queue by that row.
