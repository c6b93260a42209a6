# Run with `promtool test rules deploy/alerts-test.yml`.
rule_files: [alerts.yml]
tests:
  - name: All workers go away.
    interval: 1m
    input_series:
      - series: 'corral_ready{job="shop", instance="a"}'
        values: 1x10 stale
    alert_rule_test:
      - alertname: CorralNoWorker
        eval_time: 12m
        exp_alerts: []
      - alertname: CorralNoWorker
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No worker answers Prometheus.
              description: Check that `corral worker --metrics` runs, and that its ports are scraped.

  - name: One worker is not ready, and later neither is.
    interval: 1m
    input_series:
      - series: 'corral_ready{job="shop", instance="a"}'
        values: 0x40
      - series: 'corral_ready{job="shop", instance="b"}'
        values: 1x20 0x20
    alert_rule_test:
      - alertname: CorralWorkerNotReady
        eval_time: 11m
        exp_alerts: []
      - alertname: CorralWorkerNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, instance: a }
            exp_annotations:
              summary: The worker at a is not ready.
              description: Its /readyz says why.
      - alertname: CorralNoWorkerReady
        eval_time: 16m
        exp_alerts: []
      - alertname: CorralNoWorkerReady
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, job: shop }
            exp_annotations:
              summary: No worker is ready.
              description: The database or Temporal may be away. Any worker's /readyz says why.

  - name: Two processes report one backlog. A task with no worker has only its own alert.
    interval: 1m
    input_series:
      - series: 'corral_overdue_runs{job="shop", instance="a", task="post"}'
        values: 19000x10 0x10
      - series: 'corral_overdue_runs{job="shop", instance="b", task="post"}'
        values: 19000x10 0x10
      - series: 'corral_backlog_runs{job="shop", instance="a", task="post", state="due"}'
        values: 20000x20
      - series: 'corral_task_workers{job="shop", instance="a", task="post"}'
        values: 2x20
      - series: 'corral_overdue_runs{job="shop", instance="a", task="pdf"}'
        values: 3x20
      - series: 'corral_backlog_runs{job="shop", instance="a", task="pdf", state="due"}'
        values: 3x20
      - series: 'corral_task_workers{job="shop", instance="a", task="pdf"}'
        values: 0x20
      - series: 'corral_backlog_runs{job="shop", instance="a", task="idle", state="later"}'
        values: 3x20
      - series: 'corral_task_workers{job="shop", instance="a", task="idle"}'
        values: 0x20
    alert_rule_test:
      - alertname: CorralRunsOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, task: post }
            exp_annotations:
              summary: 19000 runs of post are overdue.
              description: "`corral doctor` says what they wait for, and what to do."
      - alertname: CorralRunsOverdue
        eval_time: 12m
        exp_alerts: []
      - alertname: CorralTaskHasNoWorker
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: shop, task: pdf }
            exp_annotations:
              summary: Runs of pdf are due, and no live worker runs that task.
              description: Start a worker that has its code and its group, or cancel the runs.

  - name: A held line is reported, and a paused one is not.
    interval: 1m
    input_series:
      - series: 'corral_backlog_runs{job="shop", instance="a", task="post", state="held"}'
        values: 7x20
      - series: 'corral_backlog_runs{job="shop", instance="a", task="mail", state="paused"}'
        values: 7x20
    alert_rule_test:
      - alertname: CorralLineHeld
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, task: post }
            exp_annotations:
              summary: 7 jobs of post wait behind a failed job.
              description: Retry or cancel the failed job. The dashboard's overview leads to it.

  - name: One task is in trouble, and the others have only their share.
    interval: 1m
    input_series:
      - series: 'corral_items_done{job="shop", instance="a", task="bad"}'
        values: 0+10x60
      - series: 'corral_items_failed{job="shop", instance="a", task="bad"}'
        values: 0+2x60
      - series: 'corral_retries_total{job="shop", instance="a", task="bad"}'
        values: 0+10x60
      - series: 'corral_call_duration_seconds_count{job="shop", instance="a", task="bad"}'
        values: 0+22x60
      - series: 'corral_conflicts_total{job="shop", instance="a", task="bad"}'
        values: 0+10x60
      - series: 'corral_items_done{job="shop", instance="a", task="good"}'
        values: 0+100x60
      - series: 'corral_items_failed{job="shop", instance="a", task="good"}'
        values: 0+1x60
      - series: 'corral_retries_total{job="shop", instance="a", task="good"}'
        values: 0+5x60
      - series: 'corral_call_duration_seconds_count{job="shop", instance="a", task="good"}'
        values: 0+106x60
      - series: 'corral_conflicts_total{job="shop", instance="a", task="good"}'
        values: 0+5x60
      - series: 'corral_items_done{job="shop", instance="a", task="flow"}'
        values: 0+0x60
      - series: 'corral_items_failed{job="shop", instance="a", task="flow"}'
        values: 0+1x60
      - series: 'corral_call_duration_seconds_count{job="shop", instance="a", task="flow"}'
        values: 0+100x60
      - series: 'corral_conflicts_total{job="shop", instance="a", task="flow"}'
        values: 0+5x60
    alert_rule_test:
      - alertname: CorralTaskFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, task: bad }
            exp_annotations:
              summary: Over 5% of the work of bad fails for good.
              description: "`corral list --status failed` lists the runs."
      - alertname: CorralTaskRetrying
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, task: bad }
            exp_annotations:
              summary: Over a quarter of the calls of bad are retries.
              description: The workers' logs have the errors.
      - alertname: CorralTaskConflicting
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, task: bad }
            exp_annotations:
              summary: bad keeps conflicting with other writers.
              description: Look for a row that all of its calls write, or put them in a queue by that row.
