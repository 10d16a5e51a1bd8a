"""All of AWS. This is the front door: other packages import these names, and never a submodule."""

from tenon.provider.adoption import Adoption, StockClaim, TaggedInstance
from tenon.provider.aws.clients import Clients, session_from_environment
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.catalog.estimate import estimate_price
from tenon.provider.catalog.hardware import Hardware
from tenon.provider.catalog.labels import TypeName
from tenon.provider.catalog.observed import NodeReport
from tenon.provider.catalog.overlays import overlaid
from tenon.provider.catalog.price_file import parse_platform_prices, parse_prices
from tenon.provider.catalog.views import NO_PRICE, View
from tenon.provider.classes.images import Image
from tenon.provider.classes.lookup import ClassLookup, Identity
from tenon.provider.classes.network import Subnet
from tenon.provider.classes.sharing import sharing_lookups
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.examination import AccountExamination, Line, run_check
from tenon.provider.doctor.findings import Finding, Verdict, fail, ok, skip, warn
from tenon.provider.doctor.neighbours import SEPARATE_POOLS
from tenon.provider.instances.inventory import MISSING_GRACE_SECONDS
from tenon.provider.instances.tags import NAME
from tenon.provider.interruptions.keys import shown as shown_id
from tenon.provider.interruptions.ledger import Ledger
from tenon.provider.interruptions.poller import Poller
from tenon.provider.interruptions.status import StatusChecks
from tenon.provider.interruptions.summary import InterruptionSummary
from tenon.provider.launch.committed import CommittedRoom
from tenon.provider.launch.warnings import warnings_for
from tenon.provider.leftovers import Cleanup, Leftovers, Removal
from tenon.provider.metrics import export_metrics
from tenon.provider.readiness import Readiness
from tenon.provider.settings import OnDemandStrategy, ProviderSettings, SpotStrategy
from tenon.provider.userdata import check_user_data

__all__ = [
    "MISSING_GRACE_SECONDS",
    "NAME",
    "NO_PRICE",
    "SEPARATE_POOLS",
    "AccountExamination",
    "Adoption",
    "Catalog",
    "ClassLookup",
    "Cleanup",
    "Clients",
    "Cloud",
    "CommittedRoom",
    "Finding",
    "Hardware",
    "Identity",
    "Image",
    "InterruptionSummary",
    "Ledger",
    "Leftovers",
    "Line",
    "NodeReport",
    "OnDemandStrategy",
    "Poller",
    "ProviderSettings",
    "Readiness",
    "Removal",
    "SpotStrategy",
    "StatusChecks",
    "StockClaim",
    "Subnet",
    "TaggedInstance",
    "TypeName",
    "Verdict",
    "View",
    "check_user_data",
    "estimate_price",
    "export_metrics",
    "fail",
    "ok",
    "overlaid",
    "parse_platform_prices",
    "parse_prices",
    "run_check",
    "session_from_environment",
    "sharing_lookups",
    "shown_id",
    "skip",
    "warn",
    "warnings_for",
]
