import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcompass.api import InputError
from agentcompass.planning.layers import Layer, Layers

leaves = st.dictionaries(st.sampled_from("xyz"), st.integers())


@given(st.lists(st.dictionaries(st.sampled_from("ab"), leaves), min_size=1))
def test_each_key_has_the_value_and_origin_of_the_last_layer_to_set_it(stack):
    layers = Layers([Layer(str(index), {"top": values}) for index, values in enumerate(stack)])
    expected = {
        (outer, inner): (value, str(index))
        for index, values in enumerate(stack)
        for outer, mapping in values.items()
        for inner, value in mapping.items()
    }
    found = {
        (outer, inner): (value, layers.origin("top", outer, inner))
        for outer, mapping in layers.value("top").items()
        for inner, value in mapping.items()
    }
    assert found == expected


def test_a_network_policy_is_replaced_whole():
    listed, closed = (
        {"network_mode": "allowlist", "allowed_hosts": ["a"]},
        {"network_mode": "no-network"},
    )
    assert Layers([Layer("f", {"p": listed}), Layer("g", {"p": closed})]).value("p") == closed


def test_references_are_replaced_once(monkeypatch):
    monkeypatch.setenv("ONE", "${TWO}")
    layers = Layers([Layer("f", {"a": ["${ONE} $${ONE} $ONE"], "b": {"key": "${UNSET_NAME}"}})])
    assert layers.value("a") == ["${TWO} ${ONE} $ONE"]
    with pytest.raises(InputError, match=r'f: "key" refers to \${UNSET_NAME}'):
        layers.value("b")
