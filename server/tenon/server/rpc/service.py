"""What a service says about its methods."""

from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from google.protobuf.descriptor import ServiceDescriptor


class Service:
    """Serves those of DESCRIPTOR's methods that it has. Each returns a message, or a message's bytes."""

    DESCRIPTOR: ClassVar["ServiceDescriptor"]
    # These neither read nor change the cluster's instances, so a standby or a read-only server serves them.
    ANY_REPLICA: ClassVar[Collection[str]] = ()
    # These are tried without a slot. One that would block is run again with one, so up to its first request
    # or wait it must change nothing.
    FROM_MEMORY: ClassVar[Collection[str]] = ()
    # These end instances or acknowledge, and get a slot even while launches hold all the usual ones.
    URGENT: ClassVar[Collection[str]] = ()
    # These get their request as bytes.
    RAW: ClassVar[Collection[str]] = ()
