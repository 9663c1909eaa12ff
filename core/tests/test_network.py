import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcompass.api import (
    NO_NETWORK,
    PUBLIC,
    Destination,
    EnvironmentParams,
    Needs,
    NetworkPolicy,
)
from agentcompass.planning.networks import resolve_networks

PHASES = ("setup", "rollout", "verification")


def allowing(*hosts):
    return NetworkPolicy("allowlist", hosts)


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        (
            "PyPI.example.",
            ["pypi.example:443", "PYPI.example:1"],
            ["a.pypi.example:443", "pypi.example.evil:443"],
        ),
        (
            "*.corp.example",
            ["a.corp.example:80", "a.b.corp.example:80"],
            ["corp.example:80", "evilcorp.example:80"],
        ),
        ("db.example:5432", ["db.example:5432"], ["db.example:22", "db.example"]),
        (
            "10.0.0.0/8:80",
            ["10.1.2.3:80"],
            ["11.0.0.0:80", "10.1.2.3:81", "[::a01:203]:80", "ten.example:80"],
        ),
        ("2001:db8::/32", ["[2001:db8::1]:443"], ["[2001:db9::1]:443", "192.0.2.1:443"]),
        ("bücher.example", ["xn--bcher-kva.example:443"], ["bucher.example:443"]),
    ],
)
def test_what_an_entry_covers(entry, allowed, refused):
    policy = allowing(entry)
    assert [one for one in allowed + refused if policy.allows(Destination.parse(one))] == allowed


@pytest.mark.parametrize(
    "entry",
    [
        "",
        "*",
        "a*.example",
        "a.*.example",
        "a b",
        "a,b",
        "a:0",
        "a:65536",
        "10.0.0.1/8",
        "0x7f.1",
        "1",
        "a/b",
        "https://a.example",
    ],
)
def test_what_is_no_destination_is_refused(entry):
    with pytest.raises(ValueError, match="Write"):
        allowing(entry)


@given(st.text("a1.*:/[]-é", max_size=12) | st.ip_addresses().map(str))
def test_any_text_is_refused_or_reads_back_the_same(text):
    try:
        destination = Destination.parse(text)
    except ValueError:
        return
    assert Destination.parse(str(destination)) == destination
    assert destination.covers(destination)


ORDERED = [NO_NETWORK, allowing("a.x.example:443"), allowing("*.x.example"), PUBLIC]
layers = st.dictionaries(st.sampled_from(PHASES), st.sampled_from(ORDERED))


@given(task=layers, user=layers)
def test_the_user_wins_and_no_tasks_policy_is_loosened_without_a_warning(task, user):
    names = ("baseline_network_policy", "run_network_policy", "evaluation_network_policy")
    params = EnvironmentParams(
        **{name: user.get(phase) for name, phase in zip(names, PHASES, strict=True)}
    )
    needs = Needs(network=task)
    policies, sources, warnings = resolve_networks(params, needs, needs, PHASES)
    for phase in PHASES:
        users, tasks = (layer.get(phase, layer.get("setup")) for layer in (user, task))
        assert policies[phase] == (users or tasks or PUBLIC)
        assert sources[phase] == ("user" if users else "task" if tasks else "default")
        looser = ORDERED.index(policies[phase]) > ORDERED.index(tasks or PUBLIC)
        assert any(phase in warning for warning in warnings) == looser
