{{- range list "rbac.yaml" "placeholders.yaml" "reader.yaml" "flowschemas.yaml" }}
{{- range include "berth.objects" (list $ .) | fromJsonArray }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
