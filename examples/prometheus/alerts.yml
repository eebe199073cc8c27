# Alert rules for Muster. docs/monitoring.md describes the metrics.
groups:
  - name: muster
    rules:
      - alert: MusterNodeNotReady
        expr: muster_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} at {{ $labels.instance }} is not part of a job. Its log says why."

      - alert: MusterJobWaiting
        expr: muster_job_waiting == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job at {{ $labels.instance }} lacks servers, a worker or its first rows. muster status says which."

      - alert: MusterJobStalled
        expr: >
          changes(muster_job_examples_applied[10m]) == 0
          and muster_job_examples_applied < muster_job_examples_planned
          and muster_job_waiting == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The job at {{ $labels.instance }} has the nodes that it needs, and applies no examples."

      # A new coordinator may be a new target, which increase() would not connect with the old one.
      - alert: MusterJobRestartingOften
        expr: >
          max without (instance, pod, node) (max_over_time(muster_job_restarts_total[30m]))
          - min without (instance, pod, node) (min_over_time(muster_job_restarts_total[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The coordinator of {{ $labels.job }} has restarted {{ $value }} times in 30 minutes."

      - alert: MusterCheckpointsFailing
        expr: muster_job_checkpoint_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job at {{ $labels.instance }} cannot take checkpoints. muster status says why."

      - alert: MusterPartitionsUnprotected
        expr: muster_job_single_copy_partitions > 0 and muster_job_replicas > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions of the job at {{ $labels.instance }} have one copy. Add a server."

      - alert: MusterConfigRefused
        expr: muster_job_config_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The job at {{ $labels.instance }} has refused an edit of its job file. muster status says why."

      - alert: MusterConnectionsRefused
        expr: increase(muster_connections_refused_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps being called by something without the job's secret."

  # A new coordinator may be a new target, so rules that look far back drop the labels that tell targets apart.
  - name: muster-following
    rules:
      - alert: MusterLagging
        expr: max without (instance, pod, node) (max_over_time(muster_follow_lag_seconds[2m])) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanizeDuration }} behind its stream. Add workers, or see muster status."

      - alert: MusterStreamUnreadable
        expr: muster_follow_source_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job at {{ $labels.instance }} cannot read its stream. muster status says why."

      # A version also ages while no rows arrive, so only one that lacks some examples is stale.
      - alert: MusterVersionStale
        expr: >
          muster_follow_publish_failing == 1
          or (muster_follow_version_age_seconds > 600 and muster_follow_version_examples < muster_job_examples_applied)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job at {{ $labels.instance }} does not publish what it learns. muster status says why."

      - alert: MusterFilesNotCounted
        expr: delta(muster_follow_late_files[15m]) > 0 or increase(muster_follow_changed_files_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Files came too late for the job at {{ $labels.instance }}, or changed. muster status names them."

      # Both compare the last quarter of an hour with the day before it. With several labels, each has its own series.
      - alert: MusterMetricFell
        expr: >
          avg without (instance, pod, node) (avg_over_time(muster_follow_metric{name=~"(auc|accuracy)(:.*)?"}[15m]))
          < avg without (instance, pod, node) (avg_over_time(muster_follow_metric[1d] offset 15m)) - 0.03
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.name }} of {{ $labels.job }} on recent rows has fallen to {{ printf "%.3f" $value }}.'

      - alert: MusterLossRose
        expr: >
          avg without (instance, pod, node) (avg_over_time(muster_follow_metric{name=~"(normalized_entropy|rmse)(:.*)?"}[15m]))
          > avg without (instance, pod, node) (avg_over_time(muster_follow_metric[1d] offset 15m)) * 1.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.name }} of {{ $labels.job }} on recent rows has risen to {{ printf "%.3f" $value }}.'
