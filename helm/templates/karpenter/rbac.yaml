{{- define "tenon.karpenter.clusterRules" }}
# What it schedules by. It reads from watches alone.
- apiGroups: [""]
  resources: [namespaces, nodes, pods, persistentvolumes, persistentvolumeclaims]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes, storageclasses, volumeattachments], verbs: [list, watch]}
- {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list, watch]}
# Its own objects.
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch, patch]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims/status, nodepools/status], verbs: [patch]}
# Where OwnerReferencesPermissionEnforcement is on, this lets a pool own its claims, and a claim its Node.
- {apiGroups: [karpenter.sh], resources: [nodeclaims/finalizers, nodepools/finalizers], verbs: [update]}
# Registering and draining. Pods are deleted only as a pool's terminationGracePeriod runs out.
- {apiGroups: [""], resources: [nodes], verbs: [patch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- if (include "tenon.karpenter.gates" . | fromJson).capacityBuffer }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [list, watch]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [patch]}
- {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list, watch]}
{{- end }}
{{- if eq (((.Values.karpenter).settings).IGNORE_DRA_REQUESTS | toString) "false" }}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- define "tenon.karpenter.namespaceRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "tenon.name" . }}-core]
  verbs: [get, update]
{{- end }}

{{- if eq .Values.mode "karpenter" }}
{{- $wide := printf "%s:core" (include "tenon.clusterWideName" .) }}
{{- include "tenon.grant" (list . $wide "" (include "tenon.karpenter.clusterRules" .)) }}
{{- $name := printf "%s-core" (include "tenon.name" .) }}
{{- include "tenon.grant" (list . $name .Release.Namespace (include "tenon.karpenter.namespaceRules" .)) }}
{{- end }}
