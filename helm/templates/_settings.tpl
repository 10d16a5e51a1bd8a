{{/* act, report or off. YAML reads a bare off as false, and --reuse-values brings no new default. */}}
{{- define "tenon.disruption" -}}
{{- $given := dig "mode" "" (.Values.disruption | default dict) }}
{{- if kindIs "bool" $given }}off
{{- else }}{{ $given | default (eq .Values.mode "cluster-autoscaler" | ternary "act" "off") }}
{{- end }}
{{- end }}

{{/* Each of the next nine is "true" or empty. */}}
{{- define "tenon.usesTls" -}}
{{- if and (eq .Values.mode "standalone") (not .Values.tls.insecure) }}true{{ end }}
{{- end }}

{{- define "tenon.disrupts" -}}
{{- if ne (include "tenon.disruption" .) "off" }}true{{ end }}
{{- end }}

{{- define "tenon.expands" -}}
{{- if and (eq .Values.mode "cluster-autoscaler") (dig "expander" true .Values.clusterAutoscaler) }}true{{ end }}
{{- end }}

{{- define "tenon.hasStandbys" -}}
{{- if has .Values.mode (list "standalone" "karpenter") }}true{{ end }}
{{- end }}

{{- define "tenon.watchesManifests" -}}
{{- if or .Values.watchManifests (eq .Values.mode "karpenter") }}true{{ end }}
{{- end }}

{{- define "tenon.wantsDefinition" -}}
{{- if or .Values.installCRD (and (kindIs "invalid" .Values.installCRD) (eq .Values.mode "karpenter")) }}true{{ end }}
{{- end }}

{{/* Such as that of Karpenter's own AWS provider, which may still be running. */}}
{{- define "tenon.hasForeignDefinition" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "ec2nodeclasses.karpenter.k8s.aws" }}
{{- $owner := .metadata.annotations | default dict }}
{{- if or (ne (get $owner "meta.helm.sh/release-name") $.Release.Name) (ne (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) }}true{{ end }}
{{- end }}
{{- end }}

{{- define "tenon.usesKubernetes" -}}
{{- if or (not .Values.readOnly) .Values.simulateCluster .Values.watchManifests }}true{{ end }}
{{- end }}

{{- define "tenon.handlesInterruptions" -}}
{{- $given := .Values.interruptions }}
{{- if or $given.handle (and (kindIs "invalid" $given.handle) (or $given.queue (dig "statusChecks" true $given)) (eq .Values.mode "cluster-autoscaler")) }}true{{ end }}
{{- end }}

{{/* The scheduling settings that are set, by the flags that Tenon and Karpenter's core share, as a JSON mapping.
One in karpenter.settings counts too, so that the two cannot differ. */}}
{{- define "tenon.scheduling" -}}
{{- $given := .Values.scheduling | default dict }}
{{- $found := dict }}
{{- range $flag, $value := dict
  "min-values-policy" $given.minValuesPolicy
  "preference-policy" $given.preferencePolicy
  "scheduler-config" (and $given.schedulerConfig (toJson $given.schedulerConfig))
}}
{{- $variable := $flag | upper | replace "-" "_" }}
{{- $ofCore := and (eq $.Values.mode "karpenter") (get (($.Values.karpenter).settings | default dict) $variable) }}
{{- if and $value $ofCore (ne $value $ofCore) }}
{{- fail (printf "karpenter.settings.%s contradicts its value under scheduling" $variable) }}
{{- end }}
{{- with or $value $ofCore }}{{ $_ := set $found $flag . }}{{ end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* Refuses values that contradict each other, so that none is ignored. */}}
{{- define "tenon.check" -}}
{{- with .Values }}
{{- if not (or .clusterName .sandbox) }}
{{- fail "clusterName is required: name the cluster that nodes join, or set sandbox=true for a try-out" }}
{{- else if and .interruptions.handle (not (or .interruptions.queue .sandbox (dig "statusChecks" true .interruptions))) }}
{{- fail "interruptions.handle needs interruptions.queue or interruptions.statusChecks" }}
{{- else if and .readOnly (or .interruptions.queue .interruptions.handle .terminateUnregistered (eq .mode "cluster-autoscaler")) }}
{{- fail "readOnly rules out interruptions, terminateUnregistered and mode=cluster-autoscaler" }}
{{- else if and .readOnly (include "tenon.disrupts" $) }}
{{- fail "readOnly rules out disruption.mode" }}
{{- else if and (eq .mode "karpenter") .readOnly }}
{{- fail "readOnly rules out mode=karpenter" }}
{{- else if and (eq .mode "karpenter") (include "tenon.disrupts" $) }}
{{- fail "mode=karpenter rules out disruption.mode, since the core takes nodes away itself" }}
{{- else if and (eq .mode "karpenter") (kindIs "bool" .interruptions.handle) (not .interruptions.handle) }}
{{- fail "mode=karpenter handles whatever interruptions.queue and interruptions.statusChecks report; turn those off to handle nothing" }}
{{- else if ne (eq .mode "sidecar") (not (empty .sidecar.containers)) }}
{{- fail "mode=sidecar and sidecar.containers need each other" }}
{{- else if and .tls.insecure .tls.existingSecret }}
{{- fail "tls.insecure contradicts tls.existingSecret" }}
{{- else if and (not .serviceAccount.create) (or .serviceAccount.roleArn (not .serviceAccount.name)) }}
{{- fail "serviceAccount.create=false needs serviceAccount.name, and leaves the role's annotation to you" }}
{{- end }}
{{- end }}
{{- end }}

{{/* The arguments that `tenon doctor` shares with `tenon serve`, as a JSON list. */}}
{{- define "tenon.sharedArguments" -}}
{{- $arguments := list "--filename=/etc/tenon/manifests" }}
{{- with .Values }}
{{- range $flag, $value := dict
  "cluster-name" .clusterName
  "cluster-endpoint" .cluster.endpoint
  "cluster-ca-bundle" .cluster.caBundle
  "cluster-cidr" .cluster.cidr
  "kubernetes-version" .cluster.kubernetesVersion
  "disruption" (include "tenon.disruption" $)
  "min-saving-percent" (and (include "tenon.disrupts" $) (dig "minSavingPercent" 5 (.disruption | default dict) | toString))
  "interruption-queue" .interruptions.queue
  "max-failing-percent" (dig "maxFailingPercent" "" .interruptions | toString)
  "spot-margin-percent" (and (not (kindIs "invalid" .spotMarginPercent)) (toString .spotMarginPercent))
  "prices" (and .prices "/etc/tenon/manifests/prices.csv")
  "price-overrides" (and .priceOverrides "/etc/tenon/manifests/price-overrides.csv")
  "commitments" (and .commitments "/etc/tenon/manifests/commitments")
}}
{{- if $value }}{{ $arguments = printf "--%s=%s" $flag $value | append $arguments }}{{ end }}
{{- end }}
{{- range $flag, $value := include "tenon.scheduling" $ | fromJson }}
{{- $arguments = printf "--%s=%s" $flag $value | append $arguments }}
{{- end }}
{{- range $flag, $on := dict
  "sandbox" .sandbox
  "read-only" .readOnly
  "karpenter" (eq .mode "karpenter")
  "watch-manifests" .watchManifests
  "in-cluster" (include "tenon.usesKubernetes" $)
  "handle-interruptions" (include "tenon.handlesInterruptions" $)
  "zonal-shift" .zonalShift
  "no-zonal-shift" (and (kindIs "bool" .zonalShift) (not .zonalShift))
  "no-status-checks" (not (dig "statusChecks" true .interruptions))
  "terminate-unregistered" .terminateUnregistered
  "no-terminate-unregistered" (and (kindIs "bool" .terminateUnregistered) (not .terminateUnregistered))
}}
{{- if $on }}{{ $arguments = printf "--%s" $flag | append $arguments }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $arguments }}
{{- end }}
