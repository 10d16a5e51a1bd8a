"""Replies are kept for any number of pools, within a budget of bytes."""

from functools import partial

from tenon.server.services.replies import ReplyCache


class StandInView:
    pass


def misses_in_a_round(cache, views):
    built = []

    def build(number):
        built.append(number)
        return bytes([number])

    for number, view in enumerate(views):
        assert cache.get(view, "all", partial(build, number)) == bytes([number])
    return len(built)


def test_every_pools_reply_is_built_once():
    cache, views = ReplyCache(), [StandInView() for _ in range(200)]
    assert [misses_in_a_round(cache, views) for _ in range(2)] == [200, 0]


def test_just_past_the_budget_most_replies_are_still_kept():
    cache, views = ReplyCache(most_bytes=190), [StandInView() for _ in range(200)]
    misses_in_a_round(cache, views)
    assert 10 <= misses_in_a_round(cache, views) < 100


def test_replies_about_views_that_are_gone_take_no_room():
    cache = ReplyCache(most_bytes=200)
    misses_in_a_round(cache, [StandInView() for _ in range(200)])
    views = [StandInView() for _ in range(200)]
    assert [misses_in_a_round(cache, views) for _ in range(2)] == [200, 0]
