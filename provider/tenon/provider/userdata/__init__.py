"""User data that joins a node to the cluster, merged with the class's own."""

from tenon.provider.userdata.booted import as_booted
from tenon.provider.userdata.node import NodeSetup
from tenon.provider.userdata.rendering import check_user_data, render
from tenon.provider.userdata.warnings import registration_warnings

__all__ = ["NodeSetup", "as_booted", "check_user_data", "registration_warnings", "render"]
