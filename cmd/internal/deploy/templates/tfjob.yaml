# A Muster job for Kubeflow's training operator: kubectl apply -f {{.Name}}.yaml
{{template "preamble" . -}}
---
# The operator sets TF_CONFIG, from which each pod takes its role and addresses. With the policy ExitCode
# it replaces a pod that exits with 128 or more, as with the restart code {{.RestartCode}}, and fails the job on 1 or 2.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: {{yaml .Name}}
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: {{yaml .Name}}
spec:
  runPolicy:
    cleanPodPolicy: Running
  tfReplicaSpecs:
{{- range .Nodes}}
    {{if .Leads}}Chief{{else if eq .Role "ps"}}PS{{else}}Worker{{end}}:
      replicas: {{.Count}}
      restartPolicy: ExitCode
      template:
{{pod 8 .}}
{{- end}}
