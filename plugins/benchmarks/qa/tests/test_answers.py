from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcompass_qa import answers


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("9 * 2 = 18.\nAnswer: 18", 18),
        ("**Answer:** $1,080.50 (for 3 days)", "1080.5"),
        ("The answer is 3. No, wait.\n\nFinal answer: -4", -4),
        (r"So $\boxed{\frac{3}{4}}$ of the 12", "3/4"),
        (r"Answer: \boxed{1{,}200}", 1200),
        ("Answer: 9 * 2 = 18 dollars", 18),
        ("Answer:\n\n12,5", "12.5"),
        ("#### Step 2\nShe has 10-3, so 7.", 7),
        ("work\n#### 72", 72),
        ("It is 0,125 or so", "1/8"),
        ("Answer: 2e3", 2000),
        ("Answer: \uff14\uff12", 42),
        ("The answer is 18 because 16 - 3 - 4 = 9 eggs sell for $2 each.", 18),
        ("Answer: 18 (16 - 7 = 9 eggs)", 18),
        ("Answer: x = (7 + 2) * 2 = 18", 18),
        ("Answer: 18\n\nI hope this answer is helpful! It took 3 steps.", 18),
        (r"Answer: \$70,\!000", 70_000),
        (r"\boxed{2\frac{1}{2}}", "2.5"),
        (r"\boxed{-\frac{1}{2}}", "-0.5"),
        ("Answer: 1 \u00d7 10^-3", "0.001"),
        (r"\boxed{90^\circ}", 90),
        (r"\boxed{3\sqrt{2}}", None),
        ("Answer: 2^10", None),
        ("Answer: 18 or 20", None),
        ("Answer: none", None),
    ],
)
def test_the_number_of_a_reply(reply, expected):
    assert answers.number(reply) == (expected and Fraction(expected))


@given(st.integers(-(10**15), 10**15), st.sampled_from(["{}", "{:,}", "{:,}.00"]))
def test_a_number_reads_the_same_however_it_is_written(value, form):
    assert answers.number(f"In 3 steps. Answer: {form.format(value)}.") == value


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ("Answer: B", 1),
        ("The answer is **(c)**.", 2),
        ("Answer: A. Rome", 0),
        (r"\boxed{\text{B}}", 1),
        ("paris", 1),
        ("Answer: B (Paris)", 1),
        ("Answer: B \u2013 Paris", 1),
        ("The answer is B, Paris.", 1),
        ("Answer: Paris (B)", 1),
        ("Answer: B because it is the capital\nThis answer is based on a map.", 1),
        (r"\boxed{\textbf{(B) }Paris}", 1),
        ("Answer: B. Rome", None),
        ("Answer: A, B", None),
        ("Answer: A or B", None),
        ("A city comes to mind.", None),
        ("Answer: D", None),
    ],
)
def test_the_choice_of_a_reply(reply, index):
    assert answers.choice(reply, ["Rome", "Paris", "Oslo"]) == index


@pytest.mark.parametrize("text", [r"\text{O'Neill}", "*O\u2019Neill*", '"o\'neill".', "O'NEILL.**"])
def test_typography_changes_no_answer(text):
    assert answers.plain(text) == "o'neill"


def test_thinking_is_no_answer():
    assert answers.visible("<think>Answer: 1</think> 2") == "2"
    assert answers.visible("<think>Answer: 1") == ""


@given(st.text(r"answer:\boxed{}0123456789,./-e* AB" + "\n") | st.text())
def test_any_reply_can_be_read(reply):
    assert isinstance(answers.number(reply), Fraction | None)
    assert answers.choice(reply, ["x", "y"]) in (0, 1, None)


def test_a_reply_of_nothing_but_markers_can_be_read_to_its_end():
    assert answers.number("answer:" * 3000 + " 5") == 5
    assert answers.number("Answer: " + r"\a1" * 90) == 1
