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
          summary: "The job at {{ $labels.instance }} lacks servers or a worker. muster status says which."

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
