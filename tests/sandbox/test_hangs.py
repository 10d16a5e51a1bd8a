import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sandbox.account import Account
from tests.support.sandbox_process import sandbox_process


@pytest.fixture(params=["in process", "over HTTP"])
def account(request, aws):
    if request.param == "in process":
        yield aws
    else:
        with sandbox_process() as process:
            yield Account(process)


def test_a_hung_call_holds_up_no_other_and_takes_effect_once_cleared(account):
    request = account.request()
    account.faults.hang("ec2:CreateFleet", count=1)
    with ThreadPoolExecutor() as pool:
        try:
            hung = pool.submit(account.ec2.create_fleet, **request)
            while account.faults.active() and not hung.done():
                time.sleep(0.01)
            account.faults.clear("throttle")
            other = account.launch()
            assert [instance.id for instance in account.sandbox.instances()] == [other]
            assert not hung.done()
        finally:
            account.faults.clear("hang")
    assert len(hung.result()["Instances"]) == 1


def test_closing_the_sandbox_releases_hung_calls(aws):
    aws.faults.hang("ec2:DescribeInstances")
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(aws.listed)
        while not (aws.sandbox.calls["ec2:DescribeInstances"] or hung.done()):
            time.sleep(0.01)
        aws.sandbox.close()
    assert hung.result() == []
