import pytest

from agentcompass.api import Price, Tokens
from agentcompass.results.records import Usage
from agentcompass.results.summary import wilson_interval


@pytest.mark.parametrize(
    ("mean", "count", "interval"),
    [(0.5, 100, (0.4038, 0.5962)), (0, 10, (0, 0.2775)), (1, 1, (0.2065, 1))],
)
def test_wilsons_interval(mean, count, interval):
    assert wilson_interval(mean, count) == pytest.approx(interval, abs=1e-4)


def test_cached_input_has_its_own_price():
    tokens = Tokens(input=3_000_000, output=1_000_000, cached_input=2_000_000)
    assert Price(input=2, output=10, cached_input=0.5).of(tokens) == 13
    assert Price(input=2, output=10).of(tokens) == 16


def test_one_uncounted_call_makes_the_total_unknown():
    usage = Usage()
    usage.add(1, Tokens(1, 2), 0.5)
    usage.add(1, Tokens(3, 4), 0.25)
    assert (usage.tokens, usage.cost_usd) == (Tokens(4, 6), 0.75)
    usage.add(1, None, None)
    usage.add(1, Tokens(1, 1), 1)
    assert (usage.model_calls, usage.tokens, usage.cost_usd) == (4, None, None)
