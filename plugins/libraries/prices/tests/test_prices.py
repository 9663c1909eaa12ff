import pytest

from agentcompass.api import Endpoint, Tokens
from agentcompass_prices import list_price

OPENAI = "https://api.openai.com/v1"


def test_cached_tokens_cost_less(tmp_path):
    tariff = list_price(Endpoint("gpt-4o-2024-08-06", OPENAI), tmp_path)
    assert tariff.of(Tokens(input=10**6, cached_input=10**6 // 2)) == pytest.approx(1.25 + 0.625)


def test_the_address_chooses_the_vendor_and_a_miss_there_is_no_miss_elsewhere(tmp_path):
    name = "qwen/qwen3-8b"
    assert list_price(Endpoint(name, "http://127.0.0.1:8000/v1"), tmp_path) is None
    assert list_price(Endpoint(name, OPENAI), tmp_path) is None
    assert (
        "OpenRouter" in list_price(Endpoint(name, "https://openrouter.ai/api/v1"), tmp_path).source
    )


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    (tmp_path / "file").touch()
    assert list_price(Endpoint("my-model"), tmp_path / "file") is None
