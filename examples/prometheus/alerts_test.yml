# promtool test rules alerts_test.yml
# In each test the instance "bad" is in trouble, and the others only look so.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_ready{instance="bad", role="worker"}', values: 0x10}
      - {series: 'muster_ready{instance="rejoined", role="ps"}', values: 1 1 1 1 1 1 1 1 0 0 0}
    alert_rule_test:
      - alertname: MusterNodeNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, role: worker, severity: warning}
            exp_annotations: {summary: "The worker at bad is not part of a job. Its log says why."}

  - interval: 1m
    input_series:
      - {series: 'muster_job_examples_applied{instance="bad"}', values: 50x30}
      - {series: 'muster_job_examples_planned{instance="bad"}', values: 100x30}
      - {series: 'muster_job_waiting{instance="bad"}', values: 0x30}
      - {series: 'muster_job_examples_applied{instance="slow"}', values: 0+1x30}
      - {series: 'muster_job_examples_planned{instance="slow"}', values: 100x30}
      - {series: 'muster_job_waiting{instance="slow"}', values: 0x30}
      - {series: 'muster_job_examples_applied{instance="scoring"}', values: 100x30}
      - {series: 'muster_job_examples_planned{instance="scoring"}', values: 100x30}
      - {series: 'muster_job_waiting{instance="scoring"}', values: 0x30}
      - {series: 'muster_job_examples_applied{instance="waiting"}', values: 50x30}
      - {series: 'muster_job_examples_planned{instance="waiting"}', values: 100x30}
      - {series: 'muster_job_waiting{instance="waiting"}', values: 1x30}
    alert_rule_test:
      - {alertname: MusterJobStalled, eval_time: 5m}
      - alertname: MusterJobStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "The job at bad has the nodes that it needs, and applies no examples."}
      - alertname: MusterJobWaiting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: waiting, severity: critical}
            exp_annotations: {summary: "The job at waiting lacks servers, a worker or its first rows. muster status says which."}

  - interval: 1m
    input_series:
      - {series: 'muster_job_restarts_total{job="bad", instance="a", pod="a"}', values: 0 0 0 stale}
      - {series: 'muster_job_restarts_total{job="bad", instance="b", pod="b"}', values: _ _ _ _ 2 2 stale}
      - {series: 'muster_job_restarts_total{job="bad", instance="c", pod="c"}', values: _ _ _ _ _ _ _ 3x50}
      - {series: 'muster_job_restarts_total{job="old", instance="d", pod="d"}', values: 9x57}
    alert_rule_test:
      - alertname: MusterJobRestartingOften
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "The coordinator of bad has restarted 3 times in 30 minutes."}
      - {alertname: MusterJobRestartingOften, eval_time: 45m}

  - interval: 1m
    input_series:
      - {series: 'muster_job_checkpoint_failing{instance="bad"}', values: 1x15}
      - {series: 'muster_job_checkpoint_failing{instance="recovered"}', values: 1x10 0x4}
      - {series: 'muster_job_config_refused{instance="bad"}', values: 1x15}
      - {series: 'muster_job_config_refused{instance="mended"}', values: 1x10 0x4}
      - {series: 'muster_job_single_copy_partitions{instance="bad"}', values: 64x15}
      - {series: 'muster_job_replicas{instance="bad"}', values: 2x15}
      - {series: 'muster_job_single_copy_partitions{instance="by choice"}', values: 64x15}
      - {series: 'muster_job_replicas{instance="by choice"}', values: 1x15}
      - {series: 'muster_connections_refused_total{instance="bad"}', values: 0+3x15}
      - {series: 'muster_connections_refused_total{instance="once"}', values: 0x11 1x3}
    alert_rule_test:
      - alertname: MusterCheckpointsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "The job at bad cannot take checkpoints. muster status says why."}
      - alertname: MusterConfigRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "The job at bad has refused an edit of its job file. muster status says why."}
      - alertname: MusterPartitionsUnprotected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "64 partitions of the job at bad have one copy. Add a server."}
      - alertname: MusterConnectionsRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad keeps being called by something without the job's secret."}

  - interval: 1m
    input_series:
      - {series: 'muster_follow_lag_seconds{job="bad", instance="a"}', values: 600x7 stale}
      - {series: 'muster_follow_lag_seconds{job="bad", instance="b"}', values: _x8 600x10}
      - {series: 'muster_follow_lag_seconds{job="caught-up", instance="c"}', values: 900 600 400 1x15}
      - {series: 'muster_follow_source_failing{instance="bad"}', values: 1x15}
      - {series: 'muster_follow_source_failing{instance="blip"}', values: 0x13 1 1}
    alert_rule_test:
      - alertname: MusterLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "bad is 10m 0s behind its stream. Add workers, or see muster status."}
      - alertname: MusterStreamUnreadable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "The job at bad cannot read its stream. muster status says why."}

  - interval: 1m
    input_series:
      - {series: 'muster_follow_version_age_seconds{instance="bad"}', values: 0+60x20}
      - {series: 'muster_follow_version_examples{instance="bad"}', values: 100x20}
      - {series: 'muster_job_examples_applied{instance="bad"}', values: 100+5x20}
      - {series: 'muster_follow_version_age_seconds{instance="idle"}', values: 0+60x20}
      - {series: 'muster_follow_version_examples{instance="idle"}', values: 100x20}
      - {series: 'muster_job_examples_applied{instance="idle"}', values: 100x20}
      - {series: 'muster_follow_late_files{instance="bad"}', values: 0x15 1x5}
      - {series: 'muster_follow_changed_files_total{instance="bad"}', values: 0x21}
      - {series: 'muster_follow_late_files{instance="long-ago"}', values: 4x21}
      - {series: 'muster_follow_changed_files_total{instance="long-ago"}', values: 2x21}
    alert_rule_test:
      - alertname: MusterVersionStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "The job at bad does not publish what it learns. muster status says why."}
      - alertname: MusterFilesNotCounted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Files came too late for the job at bad, or changed. muster status names them."}

  - interval: 1m
    input_series:
      - {series: 'muster_follow_metric{job="bad", instance="a", name="auc:clicked"}', values: 0.75x200 0.5x40}
      - {series: 'muster_follow_metric{job="bad", instance="a", name="rmse:stars"}', values: 1x200 2x40}
      - {series: 'muster_follow_metric{job="better", instance="b", name="auc"}', values: 0.5x200 0.75x40}
      - {series: 'muster_follow_metric{job="better", instance="b", name="rmse"}', values: 2x200 1x40}
    alert_rule_test:
      - {alertname: MusterMetricFell, eval_time: 200m}
      - alertname: MusterMetricFell
        eval_time: 225m
        exp_alerts:
          - exp_labels: {job: bad, name: "auc:clicked", severity: warning}
            exp_annotations: {summary: "The auc:clicked of bad on recent rows has fallen to 0.500."}
      - alertname: MusterLossRose
        eval_time: 225m
        exp_alerts:
          - exp_labels: {job: bad, name: "rmse:stars", severity: warning}
            exp_annotations: {summary: "The rmse:stars of bad on recent rows has risen to 2.000."}
