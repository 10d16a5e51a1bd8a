from structlog.testing import capture_logs

from tenon.server.aws import open_aws
from tenon.server.options.aws import AwsOptions
from tests.provider.classes.test_resolver import UNMATCHED
from tests.support.manifests import make_class


def test_what_matches_nothing_gets_the_sandboxs_own_with_one_notice():
    resolver = open_aws(AwsOptions(sandbox=True)).cloud.resolver
    with capture_logs() as notices:
        found = {resolver.resolve(make_class(**case.values[0])) for case in UNMATCHED}
    assert found == {resolver.resolve(make_class())}
    assert len(notices) == 1
