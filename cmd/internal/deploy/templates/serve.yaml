# A Muster model's servers for Kubernetes 1.31 or later: kubectl apply -f {{.Name}}-serve.yaml
{{if .NeedsToken -}}
# Callers show a token. Make it once, before you apply this:
#   openssl rand -hex 16 | kubectl create secret generic {{.Name}}-serve --from-file=token=/dev/stdin
{{end -}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{.Name}}-serve
  labels: {{template "labels" .}}
spec:
  selector: {{template "labels" .}}
  ports:
    # REST and gRPC share it, so a mesh must not take it for one of them.
    - {name: tcp-inference, port: {{.Port}}, targetPort: inference}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.Name}}-serve
  labels: {{template "labels" .}}
spec:
  replicas: {{.Count}}
  selector:
    matchLabels: {{template "labels" .}}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{template "labels" .}}
    spec:
      terminationGracePeriodSeconds: {{.StopSeconds}}
{{indent 4 (include "podAccount" .)}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{template "labels" .}}
      containers:
        - name: muster
          image: {{yaml .Image}}
          command: [{{argument (index .Command 0)}}]
          args:
{{- range slice .Command 1}}
            - {{argument .}}
{{- end}}
{{- if or .NeedsToken .Python}}
          env:
{{- end}}
{{- if .NeedsToken}}
            - name: {{.TokenVariable}}
              valueFrom:
                secretKeyRef: {name: {{.Name}}-serve, key: token}
{{- end}}
{{- if .Python}}
            - {name: MUSTER_PYTHON, value: {{argument .Python}}}
{{- end}}
{{- if .EnvFrom}}
          envFrom:
            - secretRef: {name: {{yaml .EnvFrom}}}
{{- end}}
          ports:
            - {name: inference, containerPort: {{.Port}}}
          # The port opens once the model is loaded, which this allows half an hour.
          startupProbe:
            httpGet: {path: /livez, port: inference, scheme: {{.Scheme}}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /readyz, port: inference, scheme: {{.Scheme}}}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: inference, scheme: {{.Scheme}}}
            periodSeconds: {{.LivenessSeconds}}
            timeoutSeconds: 5
            failureThreshold: {{.LivenessFailures}}
          resources:
            requests:
              ephemeral-storage: {{.EphemeralMiB}}Mi
{{- indent 4 (include "containerLimits" .)}}
          volumeMounts:
{{- if not .SharesTmp}}
            - {name: tmp, mountPath: /tmp}
{{- end}}
{{- if .TLSSecret}}
            - {name: tls, mountPath: {{.ConfigFolder}}, readOnly: true}
{{- end}}
{{- range $i, $mount := .Mounts}}
            - {name: volume-{{$i}}, mountPath: {{yaml $mount.Path}}, readOnly: {{ne $mount.Path "/tmp"}}}
{{- end}}
      volumes:
{{- if not .SharesTmp}}
        - {name: tmp, emptyDir: {}}
{{- end}}
{{- if .TLSSecret}}
        - {name: tls, secret: {secretName: {{yaml .TLSSecret}}}}
{{- end}}
{{- range $i, $mount := .Mounts}}
        - {name: volume-{{$i}}, persistentVolumeClaim: {claimName: {{yaml $mount.Claim}}}}
{{- end}}
