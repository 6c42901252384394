{{- /*
A policy is an ordinary object of the release, so an upgrade or a rollback updates it, and deletes it if it is no
longer listed.

A first install is the exception. Helm refuses an object whose CRD the same release is about to create, unless it is
a hook. The next upgrade takes such a policy over, and a rollback to the first revision runs the hook again.
*/}}
{{- $api := "berth.dev/v1alpha1" }}
{{- $hook := "post-install,pre-rollback" }}
{{- $owner := dict "meta.helm.sh/release-name" .Release.Name "meta.helm.sh/release-namespace" .Release.Namespace }}
{{- $listed := list }}

{{- range .Values.policies }}
{{- $listed = append $listed (print .kind "/" .name) }}
{{- /* `helm uninstall` leaves an object whose resource policy is "keep" in any case of letters, but an upgrade
       or a rollback spares only the lower-case word. So with "Keep" a policy outlasts only an uninstall. */}}
{{- $annotations := dict "helm.sh/resource-policy" "Keep" }}
{{- if $.Capabilities.APIVersions.Has (print $api "/" .kind) }}
  {{- $stored := dig "metadata" "annotations" dict (lookup $api .kind "" .name) }}
  {{- /* A policy that was marked to be kept stays so. */}}
  {{- if and (eq (get $stored "helm.sh/resource-policy") "keep") (ne (get $stored "helm.sh/hook") $hook) }}
    {{- $_ := set $annotations "helm.sh/resource-policy" "keep" }}
  {{- end }}
{{- else }}
  {{- /* `helm template` finds no namespace. */}}
  {{- if lookup "v1" "Namespace" "" "kube-system" }}
    {{- /* Helm 3 would take the hook over and drop that upgrade's changes. No rollback undoes an upgrade's hook. */}}
    {{- if hasPrefix "v3" $.Capabilities.HelmVersion.Version }}
      {{- fail (printf "policies: Helm 3 cannot add %s %s together with its CRD. Run this once without it, and then upgrade with it" .kind .name) }}
    {{- else if $.Release.IsUpgrade }}
      {{- fail (printf "policies: an upgrade cannot add %s %s together with its CRD. Upgrade once without it, and then with it" .kind .name) }}
    {{- end }}
  {{- end }}
  {{- /* In a rollback the hook changes the policy in place, and "keep" stops Helm from deleting it next. */}}
  {{- $annotations = merge (dict "helm.sh/hook" $hook "helm.sh/hook-delete-policy" "hook-failed" "helm.sh/resource-policy" "keep") $owner }}
{{- end }}
---
apiVersion: {{ $api }}
kind: {{ .kind }}
metadata:
  name: {{ .name | quote }}
  labels:
    app.kubernetes.io/managed-by: {{ $.Release.Service }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec: {{ .spec | default dict | toJson }}
{{- end }}

{{- /* Helm does not track a hook's object. One that is no longer listed goes by a hook that deletes itself.
       That must not run in a later rollback, when the name may be someone else's. */}}
{{- range $path := .Capabilities.APIVersions }}
{{- if and $.Release.IsUpgrade (eq (dir $path) $api) }}
{{- range get (lookup $api (base $path) "" "") "items" | default list }}
{{- $stored := dig "metadata" "annotations" dict . }}
{{- $is_ours := deepEqual $owner (pick $stored "meta.helm.sh/release-name" "meta.helm.sh/release-namespace") }}
{{- if and $is_ours (eq (get $stored "helm.sh/hook") $hook) (not (has (print .kind "/" .metadata.name) $listed)) }}
---
apiVersion: {{ $api }}
kind: {{ .kind }}
metadata:
  name: {{ .metadata.name | quote }}
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec: {{ .spec | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
