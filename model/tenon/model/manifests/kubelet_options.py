"""The rest of KubeletConfiguration (kubelet.config.k8s.io/v1beta1), which AL2023 passes through.

A kubelet given a value of the wrong type does not start, and its node never joins.
"""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial

from tenon.model.caching import MOST_MANIFESTS
from tenon.model.documents.scalars import as_boolean, as_integer, as_text, describe
from tenon.model.errors import InvalidInput
from tenon.model.manifests.schema import FieldError, did_you_mean, read

_FLAGS = """
    cgroupsPerQOS enableContentionProfiling enableControllerAttachDetach
    enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer
    enableSystemLogHandler enableSystemLogQuery failCgroupV1 failSwapOn kernelMemcgNotification
    localStorageCapacityIsolation makeIPTablesUtilChains mergeDefaultEvictionSettings
    protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault serializeImagePulls
    serverTLSBootstrap singleProcessOOMKill
"""
_INTEGERS = """
    containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS healthzPort iptablesDropBit
    iptablesMasqueradeBit kubeAPIBurst kubeAPIQPS maxOpenFiles maxParallelImagePulls
    nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj podPidsLimit port
    readOnlyPort registryBurst registryPullQPS
"""
_TEXTS = """
    address cgroupDriver cgroupRoot clusterDomain configMapAndSecretChangeDetectionStrategy
    containerLogMaxSize containerLogMonitorInterval containerRuntimeEndpoint contentType cpuCFSQuotaPeriod
    cpuManagerPolicy cpuManagerReconcilePeriod evictionPressureTransitionPeriod fileCheckFrequency
    hairpinMode healthzBindAddress httpCheckFrequency imageMaximumGCAge imageMinimumGCAge
    imagePullCredentialsVerificationPolicy imageServiceEndpoint kubeReservedCgroup kubeletCgroups
    memoryManagerPolicy memoryReservationPolicy nodeStatusReportFrequency nodeStatusUpdateFrequency podCIDR
    podLogsDir providerID reservedSystemCPUs resolvConf runtimeRequestTimeout showHiddenMetricsForVersion
    shutdownGracePeriod shutdownGracePeriodCriticalPods staticPodPath staticPodURL
    streamingConnectionIdleTimeout syncFrequency systemCgroups systemReservedCgroup tlsCertFile
    tlsMinVersion tlsPrivateKeyFile topologyManagerPolicy topologyManagerScope volumePluginDir
    volumeStatsAggPeriod
"""
_LISTS = """
    allowedUnsafeSysctls enforceNodeAllocatable preloadedImagesVerificationAllowlist reservedMemory
    shutdownGracePeriodByPodPriority tlsCipherSuites tlsCurvePreferences
"""
_MAPPINGS = """
    authentication authorization crashLoopBackOff logging memorySwap staticPodURLHeader tracing userNamespaces
"""
_TEXT_MAPS = "cpuManagerPolicyOptions evictionMinimumReclaim qosReserved topologyManagerPolicyOptions"


def _as_number(value: object) -> float:
    return float(str(value)) if re.fullmatch(r"0?\.[0-9]{1,15}", str(value)) else as_integer(value)


def _as_list(value: object) -> list[object]:
    if not isinstance(value, list):
        raise InvalidInput(f"expected a list, not {describe(value)}")
    return value


def _as_mapping(value: object, member: Callable[[object], object] = lambda item: item) -> dict[str, object]:
    if not isinstance(value, dict):
        raise InvalidInput(f"expected a mapping, not {describe(value)}")
    return {str(key): member(item) for key, item in value.items()}


_READERS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(_FLAGS.split(), as_boolean),
    **dict.fromkeys(_INTEGERS.split(), as_integer),
    **dict.fromkeys(_TEXTS.split(), as_text),
    **dict.fromkeys(_LISTS.split(), _as_list),
    **dict.fromkeys(_MAPPINGS.split(), _as_mapping),
    **dict.fromkeys(_TEXT_MAPS.split(), partial(_as_mapping, member=as_text)),
    "featureGates": partial(_as_mapping, member=as_boolean),
    "memoryThrottlingFactor": _as_number,
}
# What each setting has to be in the kubelet's own file, where nothing is converted. `{str: T}` is a map.
JSON_TYPES: dict[str, object] = {
    **dict.fromkeys((*_FLAGS.split(), "cpuCFSQuota"), bool),
    **dict.fromkeys((*_INTEGERS.split(), "maxPods", "podsPerCore", "evictionMaxPodGracePeriod"), int),
    **dict.fromkeys(("imageGCHighThresholdPercent", "imageGCLowThresholdPercent"), int),
    **dict.fromkeys(_TEXTS.split(), str),
    **dict.fromkeys((*_LISTS.split(), "clusterDNS", "registerWithTaints"), list),
    **dict.fromkeys(_MAPPINGS.split(), dict),
    **{key: {str: str} for key in (*_TEXT_MAPS.split(), "kubeReserved", "systemReserved")},
    **{key: {str: str} for key in ("evictionHard", "evictionSoft", "evictionSoftGracePeriod")},
    "featureGates": {str: bool},
    "memoryThrottlingFactor": float,
}
_CPU_LIST = re.compile(r"([0-9]{1,4}(-[0-9]{1,4})?(,|\Z))*")


def is_option(key: str) -> bool:
    return key in _READERS


def misspelt_option(key: str, also_known: Iterable[str]) -> str:
    return "not a kubelet setting" + did_you_mean(key, [*_READERS, *also_known])


def checked_option(key: str, value: object) -> str:
    """Return the value as JSON text."""
    if key in _READERS:
        value = read(_READERS[key], value, key)
    if key == "reservedSystemCPUs" and not _CPU_LIST.fullmatch(str(value)):
        raise FieldError("expected a list of CPUs, like 0-1,4", key)
    try:
        return json.dumps(value, sort_keys=True, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise FieldError("cannot be written as JSON", key) from None


@lru_cache(MOST_MANIFESTS)
def listed_cpus(text: str) -> frozenset[int]:
    """Read a list such as `0-1,4`."""
    ranges = (part.split("-") for part in text.split(",") if part)
    return frozenset(cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1))
