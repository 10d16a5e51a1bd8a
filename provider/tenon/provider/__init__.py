"""All of AWS. Other packages import these names, and never a submodule.

Each name is imported on first use: boto3 is slow to load, and most commands only call a running server.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenon.provider.aws.clients import Clients, session_from_environment
    from tenon.provider.catalog.catalog import Catalog
    from tenon.provider.catalog.estimate import estimate_price
    from tenon.provider.catalog.hardware import Hardware
    from tenon.provider.catalog.labels import TypeName
    from tenon.provider.catalog.price_file import parse_prices
    from tenon.provider.catalog.views import View
    from tenon.provider.classes.images import Image
    from tenon.provider.classes.lookup import ClassLookup, Identity
    from tenon.provider.classes.network import Subnet
    from tenon.provider.cloud import Cloud
    from tenon.provider.instances.tags import NAME
    from tenon.provider.settings import OnDemandStrategy, ProviderSettings, SpotStrategy

__all__ = [
    "NAME",
    "Catalog",
    "ClassLookup",
    "Clients",
    "Cloud",
    "Hardware",
    "Identity",
    "Image",
    "OnDemandStrategy",
    "ProviderSettings",
    "SpotStrategy",
    "Subnet",
    "TypeName",
    "View",
    "estimate_price",
    "parse_prices",
    "session_from_environment",
]

_NAMES_BY_MODULE = {
    "aws.clients": ("Clients", "session_from_environment"),
    "catalog.catalog": ("Catalog",),
    "catalog.estimate": ("estimate_price",),
    "catalog.hardware": ("Hardware",),
    "catalog.labels": ("TypeName",),
    "catalog.price_file": ("parse_prices",),
    "catalog.views": ("View",),
    "classes.images": ("Image",),
    "classes.lookup": ("ClassLookup", "Identity"),
    "classes.network": ("Subnet",),
    "cloud": ("Cloud",),
    "instances.tags": ("NAME",),
    "settings": ("OnDemandStrategy", "ProviderSettings", "SpotStrategy"),
}

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
