import gc
from pathlib import Path

from hypothesis import HealthCheck, settings

from tests.support.environment import cache_bytecode, isolate
from tests.support.quick_clients import share_client_parts

pytest_plugins = ["tests.support.iam_check"]

isolate()
cache_bytecode(Path(__file__).parents[1] / ".pytest_cache" / "bytecode")
share_client_parts()
# Each full collection walks botocore's models and the catalog, so the default of 700 is dear.
gc.set_threshold(50_000)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
