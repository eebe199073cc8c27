{{define "preamble" -}}
{{if .NeedsSecret -}}
# The nodes share a secret. Make it once, before you apply this:
#   head -c 32 /dev/urandom | base64 | kubectl create secret generic {{.Name}} --from-file=secret=/dev/stdin
{{end -}}
{{if .FileText -}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{yaml .Name}}
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: {{yaml .Name}}
{{configData .FileText}}
{{end -}}
{{if .Code -}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{.Name}}-code
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: {{yaml .Name}}
data:
{{- range $name, $text := .Code}}
  {{yaml $name}}: {{yaml $text}}
{{- end}}
{{end -}}
{{end}}

{{define "labels" -}}
{app.kubernetes.io/name: muster, app.kubernetes.io/instance: {{yaml .Name}}, app.kubernetes.io/component: {{.Role}}}
{{- end}}

{{define "podAccount"}}  # As process 1, a crash would exit 2, which means bad flags.
  shareProcessNamespace: true
  enableServiceLinks: false
  automountServiceAccountToken: false
{{- if .ServiceAccount}}
  serviceAccountName: {{yaml .ServiceAccount}}
{{- end}}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
{{- end}}

{{define "containerLimits"}}
{{- if or .CPUs .MemoryMiB}}
        limits:
{{- if .CPUs}}
          cpu: "{{.CPUs}}"
{{- end}}
{{- if .MemoryMiB}}
          memory: {{.MemoryMiB}}Mi
{{- end}}
{{- end}}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
{{- end}}

{{define "pod" -}}
metadata:
  labels: {{template "labels" .}}
spec:
{{- if eq .System "kubernetes"}}
  restartPolicy: Never
{{- end}}
  terminationGracePeriodSeconds: {{.StopSeconds}}
{{template "podAccount" .}}
{{- if and (eq .Role "ps") (gt .Count 1)}}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{template "labels" .}}
{{- end}}
  containers:
    - name: {{if eq .System "tfjob"}}tensorflow{{else}}muster{{end}}
      image: {{yaml .Image}}
      command: [{{argument (index .Command 0)}}]
      args:
{{- range slice .Command 1}}
        - {{argument .}}
{{- end}}
{{- if not .Leads}}
        - "--node-label=host=$(NODE_NAME)"
{{- end}}
{{- if or .NeedsSecret (not .Leads)}}
      env:
{{- end}}
{{- if .NeedsSecret}}
        - name: MUSTER_SECRET
          valueFrom:
            secretKeyRef: {name: {{yaml .Name}}, key: secret}
{{- end}}
{{- if not .Leads}}
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
{{- end}}
{{- if .EnvFrom}}
      envFrom:
        - secretRef: {name: {{yaml .EnvFrom}}}
{{- end}}
      ports:
{{- if eq .System "tfjob"}}
        - {name: tfjob-port, containerPort: {{.NodePort}}}
{{- else if ne .Role "worker"}}
        - {name: grpc, containerPort: {{.NodePort}}}
{{- end}}
        - {name: http, containerPort: {{.ProbePort}}}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 2
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {path: /livez, port: http}
        periodSeconds: {{.LivenessSeconds}}
        timeoutSeconds: 5
        failureThreshold: {{.LivenessFailures}}
      resources:
        requests:
          ephemeral-storage: {{.EphemeralMiB}}Mi
{{- template "containerLimits" .}}
      volumeMounts:
{{- if not .SharesTmp}}
        - {name: tmp, mountPath: /tmp}
{{- end}}
{{- if and .Leads .FileText}}
        - {name: job-file, mountPath: {{.ConfigFolder}}, readOnly: true}
{{- end}}
{{- if .MountsCode}}
        - {name: code, mountPath: {{.CodeFolder}}, readOnly: true}
{{- end}}
{{- range $i, $mount := .Mounts}}
        - {name: volume-{{$i}}, mountPath: {{yaml $mount.Path}}}
{{- end}}
  volumes:
{{- if .TmpClass}}
    - name: tmp
      ephemeral:
        volumeClaimTemplate:
          spec:
            accessModes: [ReadWriteOnce]
            storageClassName: {{yaml .TmpClass}}
            resources:
              requests: {storage: {{.TmpMiB}}Mi}
{{- else if not .SharesTmp}}
    - {name: tmp, emptyDir: {}}
{{- end}}
{{- if and .Leads .FileText}}
    - {name: job-file, configMap: {name: {{yaml .Name}}}}
{{- end}}
{{- if .MountsCode}}
    - {name: code, configMap: {name: {{.Name}}-code}}
{{- end}}
{{- range $i, $mount := .Mounts}}
    - {name: volume-{{$i}}, persistentVolumeClaim: {claimName: {{yaml $mount.Claim}}}}
{{- end}}
{{- end}}
