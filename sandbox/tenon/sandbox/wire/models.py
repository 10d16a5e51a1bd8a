"""botocore's descriptions of the AWS APIs, read once a process."""

from functools import cache

from botocore.loaders import Loader
from botocore.model import ServiceModel


@cache
def loader() -> Loader:
    """Shared with every session's clients: EC2's description alone takes a tenth of a second to read."""
    return Loader()


@cache
def service_model(service: str) -> ServiceModel:
    # Spelled as a client spells it, since the loader's cache is keyed by the arguments as given.
    return ServiceModel(loader().load_service_model(service, "service-2", api_version=None), service)
