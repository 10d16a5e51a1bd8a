"""What Karpenter's own AWS provider keeps on classes and NodeClaims, as of its v1.14."""

CLASS_HASH = "karpenter.k8s.aws/ec2nodeclass-hash"
# Where a class lacks it, the provider stamps the class's hash onto each claim that lacks it too.
CLASS_HASH_VERSION = "karpenter.k8s.aws/ec2nodeclass-hash-version"
CURRENT_HASH_VERSION = "v5"
# The provider deletes each profile of its own that neither a claim nor a class's status names.
INSTANCE_PROFILE = "karpenter.k8s.aws/instance-profile-name"

CLASS_DRIFT = "NodeClassDrift"
# Any other reason is the core's, which it finds again under Tenon.
DRIFT_REASONS = frozenset(
    {
        CLASS_DRIFT,
        "AMIDrift",
        "SubnetDrift",
        "SecurityGroupDrift",
        "CapacityReservationDrift",
        "PlacementGroupDrift",
    }
)
