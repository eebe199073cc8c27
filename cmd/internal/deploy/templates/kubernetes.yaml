# A Muster job for Kubernetes 1.31 or later: kubectl apply -f {{.Name}}.yaml
{{template "preamble" . -}}
---
# It is headless because gossip needs the coordinator's own address.
apiVersion: v1
kind: Service
metadata:
  name: {{.Name}}-coordinator
  labels: {{template "labels" .}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{template "labels" .}}
  ports:
    - {name: grpc, port: {{.NodePort}}}
{{- range .Nodes}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Name}}-{{.Role}}
  labels: {{template "labels" .}}
spec:
{{- if .Leads}}
  backoffLimit: {{.BackoffLimit}}
{{- else}}
  completionMode: Indexed
  completions: {{.Count}}
  parallelism: {{.Count}}
  backoffLimitPerIndex: {{.BackoffLimit}}
  # One that exits 0 has heard that the job succeeded, which ends any that came too late to hear it.
  successPolicy:
    rules:
      - succeededCount: 1
{{- end}}
  # Preemption and the restart code always bring a new pod, and a fatal error never. A crash counts against the limit above.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      - action: Ignore
        onExitCodes:
          operator: In
          values: [{{range $i, $code := .RestartCodes}}{{if $i}}, {{end}}{{$code}}{{end}}]
      - action: {{if .Leads}}FailJob{{else}}FailIndex{{end}}
        onExitCodes:
          operator: In
          values: [1, 2]
  template:
{{pod 4 .}}
{{- end}}
