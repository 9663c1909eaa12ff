import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcompass.api import CappedOutput, InputError, format_size, parse_document, parse_size


@given(st.integers(1, 2**61))
def test_a_size_survives_being_written(size):
    assert parse_size(format_size(size)) == size


def test_sizes_are_powers_of_1024_and_round_up():
    assert {parse_size(text) for text in ("6g", "6G", " 6 GiB", "6gb", "6144m", "6.0Gi")} == {
        6 << 30
    }
    assert parse_size("0.0001k") == 1


@pytest.mark.parametrize(
    "text", ["6", "g", "0g", "-1g", "6 gigs", "1e3m", "\u0666g", "9" * 99 + "g"]
)
def test_what_is_no_size_is_refused(text):
    with pytest.raises(ValueError, match="Write"):
        parse_size(text)


@given(st.lists(st.binary(max_size=40)), st.integers(0, 50))
def test_capped_output_keeps_head_and_tail_however_it_arrives(chunks, limit):
    output, whole = CappedOutput(limit), b"".join(chunks)
    for chunk in chunks:
        output.write(chunk)
    if len(whole) > limit:
        notice = f"\n[... {len(whole) - limit} bytes cut ...]\n".encode()
        whole = whole[: limit // 2] + notice + whole[len(whole) - limit + limit // 2 :]
    assert output.getvalue() == whole


documents = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text("ab 0:#"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab0"), inner),
    max_leaves=10,
)


@given(documents)
def test_json_reads_the_same_as_yaml(document):
    text = json.dumps(document)
    assert parse_document(text, "json", "f") == parse_document(text, "yaml", "f") == document


def test_yaml_keeps_text_that_only_looks_like_something_else():
    document = parse_document("[007, no, 8080:22, 2024-01-02, 1e3, true, 1.5]", "yaml", "f")
    assert document == ["007", "no", "8080:22", "2024-01-02", 1000, True, 1.5]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(29))


@pytest.mark.parametrize(
    ("format", "text", "words"),
    [
        ("json", '{"a": 1, "a": 2}', "appears twice"),
        ("json", '{"cpus": NaN}', '"cpus" is nan'),
        ("json", '"\\ud800"', "half of a Unicode character"),
        ("json", "[" * 40 + "]" * 40, "nested more than 32"),
        ("yaml", "[" * 40 + "]" * 40, "nested more than 32"),
        ("yaml", "[" * 100_000, "nest"),
        ("yaml", BOMB, "aliases stand for more"),
        ("yaml", "a: &a [*a]", "recursive"),
        ("yaml", "a:\n\tb: 1", "not tabs"),
        ("yaml", "a: !!python/name:os.getcwd", "Put it in quotes"),
        ("yaml", "a: 1\nverify: ! test -e junk", 'line 2 starts with "!"'),
        ("toml", "a = ", "not valid TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_document_is_refused(format, text, words):
    with pytest.raises(InputError, match=f"^file: .*{words}"):
        parse_document(text, format, "file")
