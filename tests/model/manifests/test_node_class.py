import pickle

import pytest

from tenon.model.errors import InvalidInput
from tenon.model.manifests import AmiFamily
from tenon.model.quantity import GI
from tests.support.manifests import make_class

BY_ID = {"amiSelectorTerms": [{"id": "ami-1"}]}
BETA = {"version": "v1beta1", "amiSelectorTerms": None}
BOTTLEROCKET = {"alias": "bottlerocket@latest"}
EBS = "blockDeviceMappings[0].ebs"


def volume(name="/dev/xvda", root=False, **ebs):
    return {"deviceName": name, "rootVolume": root, "ebs": ebs or {"volumeSize": "20Gi"}}


def volumes(*listed):
    return {"blockDeviceMappings": list(listed)}


def allocator(enabled=True, memory="1Gi"):
    return {"enclaveOptions": {"enabled": enabled, "allocator": {"cpus": 2, "memory": memory}}}


@pytest.mark.parametrize(
    ("spec", "family"),
    [
        pytest.param(BOTTLEROCKET, "Bottlerocket", id="from the alias"),
        pytest.param({"amiFamily": "Custom"}, "Custom", id="Custom over an alias"),
        pytest.param(BY_ID | {"amiFamily": "AL2"}, "AL2", id="stated"),
        pytest.param(BETA | {"amiFamily": "Windows2022"}, "Windows2022", id="v1beta1"),
    ],
)
def test_a_class_has_one_family(spec, family):
    assert make_class(**spec).family is AmiFamily(family)


def test_v1beta1_without_selectors_means_the_latest_image():
    assert make_class(**BETA, amiFamily="AL2").alias == (AmiFamily.AL2, "latest")


@pytest.mark.parametrize(
    ("spec", "hops"),
    [
        pytest.param({}, 1, id="v1"),
        pytest.param(BETA, 2, id="v1beta1"),
        pytest.param(BETA | {"metadataOptions": {"httpEndpoint": "enabled"}}, 2, id="defaults are per field"),
        pytest.param(BETA | {"metadataOptions": {"httpPutResponseHopLimit": 1}}, 1, id="stated"),
    ],
)
def test_the_metadata_service_needs_tokens_and_limits_hops(spec, hops):
    options = make_class(amiFamily="AL2023", **spec).metadata_options
    assert (options.http_tokens, options.http_put_response_hop_limit) == ("required", hops)


@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        pytest.param({}, {"/dev/xvda": 20}, id="Amazon Linux"),
        pytest.param(BOTTLEROCKET, {"/dev/xvda": 4, "/dev/xvdb": 20}, id="Bottlerocket"),
        pytest.param({"alias": "windows2022@latest"}, {"/dev/sda1": 50}, id="Windows"),
        pytest.param({"amiFamily": "Custom"}, {}, id="Custom"),
        pytest.param(
            BOTTLEROCKET | volumes(volume(volumeSize="100G")), {"/dev/xvda": 94}, id="a list replaces"
        ),
        pytest.param(volumes(volume(snapshotID="snap-1")), {"/dev/xvda": None}, id="sized by its snapshot"),
    ],
)
def test_volumes_are_sent_in_whole_gib(spec, sizes):
    assert {device.device_name: device.ebs.size_gib for device in make_class(**spec).block_devices} == sizes


def test_empty_and_null_fields_are_unset():
    assert (
        make_class(networkInterfaces=[], placementGroupSelector=None, kubelet={}, tags=None) == make_class()
    )


def test_a_class_is_a_value():
    def build(tags):
        return make_class(tags=tags, kubelet={"featureGates": {"A": True}}, hugepages={"1Gi": "1Gi"})

    one, same, other = build({"a": "1", "b": "2"}), build({"b": "2", "a": "1"}), build({"a": "1"})
    assert len({one, same, pickle.loads(pickle.dumps(one))}) == 1
    assert one != other
    assert hash(one.model_copy(update={"tags": other.tags})) == hash(other)
    assert one.hugepage_resources == {"hugepages-1Gi": GI}


def test_user_data_stays_out_of_logs():
    assert "secret" not in repr(make_class(userData="secret"))


def refusal(**spec):
    with pytest.raises(InvalidInput) as caught:
        make_class(**spec)
    assert caught.value.obj == "EC2NodeClass/default"
    return caught.value


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        pytest.param(
            {"kubelet": {"registerWithTaints": [{"key": "a"}]}}, "kubelet.registerWithTaints", id="taints"
        ),
        pytest.param(BETA | {"amiFamily": "Ubuntu"}, "amiFamily", id="Ubuntu"),
        pytest.param(
            BOTTLEROCKET | {"kubelet": {"podPidsLimit": 2}}, "kubelet.podPidsLimit", id="other settings"
        ),
    ],
)
def test_what_is_not_supported_is_refused_by_name(spec, field):
    error = refusal(**spec)
    assert error.field == f"spec.{field}"
    assert "not supported" in error.problem


@pytest.mark.parametrize(
    ("spec", "field", "problem"),
    [
        pytest.param({"userdata": "x"}, "userdata", "did you mean userData?", id="misspelt field"),
        pytest.param({"role": None}, "", "exactly one of role, instanceProfile", id="no role"),
        pytest.param({"instanceProfile": "p"}, "", "exactly one of role", id="role and profile"),
        pytest.param(BY_ID, "amiFamily", "required", id="no family"),
        pytest.param({"amiFamily": "AL2"}, "amiFamily", "agree with the alias", id="family against alias"),
        pytest.param(BETA, "amiFamily", "required", id="v1beta1 needs a family"),
        pytest.param(
            BETA | {"amiFamily": "Custom"}, "amiSelectorTerms", "required", id="Custom needs an image"
        ),
        pytest.param(
            {"alias": "al2023"}, "amiSelectorTerms[0].alias", "FAMILY@VERSION", id="alias without version"
        ),
        pytest.param(
            {"alias": "windows2022@v1"}, "amiSelectorTerms[0].alias", "@latest", id="pinned Windows"
        ),
        pytest.param(
            {"amiSelectorTerms": [{"alias": "al2@latest"}, {"id": "ami-1"}]},
            "amiSelectorTerms",
            "only term",
            id="alias among terms",
        ),
        pytest.param({"subnetSelectorTerms": []}, "subnetSelectorTerms", "at least 1", id="no subnets"),
        pytest.param(
            {"subnetSelectorTerms": [{}]}, "subnetSelectorTerms[0]", "needs id or tags", id="empty term"
        ),
        pytest.param(
            {"securityGroupSelectorTerms": [{"id": "web"}]},
            "securityGroupSelectorTerms[0].id",
            "group id",
            id="bad id",
        ),
        pytest.param({"tags": {"tenon:name": "x"}}, "tags", "reserved", id="Tenon's tag"),
        pytest.param({"tags": {"kubernetes.io/cluster/a": "x"}}, "tags", "reserved", id="the cluster's tag"),
        pytest.param({"tags": {str(n): "" for n in range(36)}}, "tags", "at most 35", id="too many tags"),
        pytest.param({"userData": "x" * 70_000}, "userData", "16 KB", id="far too much user data"),
        pytest.param(
            volumes(volume(volumeSize=20)), f"{EBS}.volumeSize", "like 100Gi", id="size without unit"
        ),
        pytest.param(volumes(volume(volumeSize="59Ti")), f"{EBS}.volumeSize", "at most", id="size too large"),
        pytest.param(volumes(volume(iops=3000)), EBS, "volumeSize or snapshotID", id="no size"),
        pytest.param(
            volumes(volume(), volume()), "blockDeviceMappings[1].deviceName", "twice", id="repeated device"
        ),
        pytest.param(
            volumes(volume("a", True), volume("b", True)), "blockDeviceMappings", "only one", id="two roots"
        ),
        pytest.param(
            {"instanceStorePolicy": "raid0"}, "instanceStorePolicy", "RAID0", id="policy in lower case"
        ),
        pytest.param(
            {"alias": "bottlerocket@v1.21.1", "instanceStorePolicy": "RAID0"},
            "instanceStorePolicy",
            "1.22",
            id="old Bottlerocket",
        ),
        pytest.param(
            {"detailedMonitoring": "enabled"}, "detailedMonitoring", "true or false", id="not a flag"
        ),
        pytest.param(
            {"cpuOptions": {"nestedVirtualization": True}},
            "cpuOptions.nestedVirtualization",
            "'enabled'",
            id="flag for a switch",
        ),
        pytest.param({"enclaveOptions": {}}, "enclaveOptions.enabled", "required", id="empty enclave block"),
        pytest.param(
            allocator(enabled=False), "enclaveOptions.allocator", "enabled: true", id="idle allocator"
        ),
        pytest.param(
            allocator(memory=512), "enclaveOptions.allocator.memory", "64Mi", id="memory without unit"
        ),
        pytest.param(
            allocator() | {"hugepages": {"2Mi": "2Mi"}}, "hugepages", "allocator", id="too few pages"
        ),
        pytest.param({"hugepages": {"2Mi": 512}}, "hugepages.2Mi", "total memory", id="a count of pages"),
        pytest.param(
            {"extendedResources": {"cpu": 1}}, "extendedResources.cpu", "extended", id="native resource"
        ),
        pytest.param(
            {"extendedResources": {"a.io/b": "500m"}}, "extendedResources", "whole", id="half a device"
        ),
        pytest.param(
            {"connectionTracking": {"udpTimeout": 61}},
            "connectionTracking.udpTimeout",
            "at most 60",
            id="range",
        ),
    ],
)
def test_a_fault_is_named_by_its_field(spec, field, problem):
    error = refusal(**spec)
    assert error.field.startswith(f"spec.{field}".rstrip("."))
    assert problem in error.problem


@pytest.mark.parametrize(
    ("kubelet", "field", "problem"),
    [
        pytest.param({"maxPod": 1}, "maxPod", "did you mean maxPods?", id="misspelt"),
        pytest.param({"maxPods": -1}, "maxPods", "at least 0", id="negative"),
        pytest.param({"maxPods": "vcpus * 8"}, "maxPods", "whole number", id="an expression"),
        pytest.param({"clusterDNS": ["dns"]}, "clusterDNS[0]", "IP address", id="not an address"),
        pytest.param({"kubeReserved": {"gpu": 1}}, "kubeReserved.gpu", "'memory'", id="unknown resource"),
        pytest.param(
            {"kubeReserved": {"memory": "1GB"}}, "kubeReserved.memory", "quantity", id="bad quantity"
        ),
        pytest.param({"evictionHard": {"pid.available": "101%"}}, "evictionHard", "100%", id="over 100%"),
        pytest.param(
            {"evictionSoft": {"pid.available": "5%"}}, "evictionSoft", "GracePeriod", id="no grace period"
        ),
        pytest.param(
            {"imageGCHighThresholdPercent": 5, "imageGCLowThresholdPercent": 5},
            "imageGCHigh",
            "above",
            id="thresholds crossed",
        ),
        pytest.param({"podPidsLimit": "many"}, "podPidsLimit", "whole number", id="wrong type"),
        pytest.param({"reservedSystemCPUs": "all"}, "reservedSystemCPUs", "like 0-1,4", id="bad CPU list"),
    ],
)
def test_settings_that_would_stop_the_kubelet_are_refused(kubelet, field, problem):
    error = refusal(kubelet=kubelet)
    assert error.field.startswith(f"spec.kubelet.{field}")
    assert problem in error.problem
