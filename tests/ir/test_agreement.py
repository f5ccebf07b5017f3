import pytest
from support import main_of

from relaytext.ir.agreement import are_equal, either_is_open, first_allows, types_agree


def type_(text):
    return main_of(f"fn [A, B](%x: {text}) {{ %x }}").params[0].type_annotation


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Tensor[(2), int8]", "Tensor[(3), int8]"),
        ("Tensor[(2), int8]", "Tensor[(2), uint8]"),
        ("Tensor[(?), int8]", "Tensor[(?, ?), int8]"),
        ("int8", "(int8,)"),
        ("int8", "ref(int8)"),
        ("(int8,)", "ref(int8)"),
        ("((int8, int8), int8)", "(int8, (int8, int8))"),
        ("List[int8]", "Option[int8]"),
        ("List[int8]", "List[int8, int8]"),
        ("fn (int8) -> int8", "(int8, int8)"),
        ("fn [C, D](C, D) -> C", "fn [C, D](C, D) -> D"),
        ("fn [C](C) -> A", "fn [A](A) -> A"),
        ("A", "B"),
    ],
)
def test_types_that_no_value_has_both_of_disagree(a, b):
    assert not types_agree(type_(a), type_(b))
    assert not types_agree(type_(b), type_(a))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("ref(Tensor[(2), int8])", "ref(Tensor[(2i64), int8])"),
        ("fn [C](C, A) -> C", "fn [D](D, A) -> D"),
    ],
)
def test_spelling_does_not_count(a, b):
    assert types_agree(type_(a), type_(b), are_equal)


def test_the_caller_says_when_sizes_agree():
    open_, fixed = type_("List[(Tensor[(?), int8],)]"), type_("List[(Tensor[(4), int8],)]")
    assert types_agree(open_, fixed)
    assert not types_agree(open_, fixed, are_equal)
    assert types_agree(open_, fixed, first_allows)
    assert not types_agree(fixed, open_, first_allows)


def test_an_excused_part_agrees_with_anything():
    assert types_agree(type_("List[A]"), type_("List[(int8,)]"), excused=either_is_open)
    assert not types_agree(type_("List[A]"), type_("Option[int8]"), excused=either_is_open)
