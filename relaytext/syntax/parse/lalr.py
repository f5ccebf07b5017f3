"""The shift/reduce loop over Lark's table. It calls a builder's methods, and makes no tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.syntax.grammar.lexer import KIND, KINDS, Fault
from relaytext.syntax.grammar.table import END, load_table

# A state is a list with a place for each symbol. That of a token holds the state to shift to, a reduction,
# or None. That of a rule holds a list which gives the next state for each token that may follow.
State = list[Any]
_SKIPPED = {KIND["COMMENT"], KIND["ANNOTATION"]}
_SAME = "same"


class Unexpected(Exception):
    """The token numbered ``at`` cannot come next. One of the terminals in ``expected`` could."""

    def __init__(self, at: int, expected: set[str]) -> None:
        self.at, self.expected = at, expected


def _reduction(column: int, builder: str, length: int, taken: list[int | None]) -> tuple[Any, ...]:
    # The stack alternates values and states, above a None that stands for every absent part.
    places = [0 if position is None else 2 * (position - length) for position in taken]
    one = slice(places[0], places[0] + 1) if places else slice(0, 0)
    pick = itemgetter(*places) if len(places) > 1 else itemgetter(one)
    return builder, pick, -2 * length - 1, slice(-2 * length or 1 << 60, None), column


def _link() -> dict[str, tuple[State, State]]:
    table = load_table()
    columns = {name: i for i, name in enumerate([*KINDS, *dict.fromkeys(rule[0] for rule in table["rules"])])}
    reductions = [_reduction(columns[symbol], *rest) for symbol, *rest in table["rules"]]
    states: list[State] = [[None] * len(columns) for _ in table["states"]]
    for state, (shifts, reduces) in zip(states, table["states"], strict=True):
        for symbol, target in shifts.items():
            state[columns[symbol]] = (
                states[target] if symbol in KIND else [*[None] * len(KINDS), states[target]]
            )
        for rule, symbols in reduces.items():
            reduction = reductions[int(rule)]
            for symbol in symbols.split():
                state[columns[symbol]] = reduction
    return {name: (states[number], states[end]) for number, (name, end, _) in enumerate(table["starts"])}


_STARTS = _link()


def _goto(below: State, column: int, kind: int) -> State:
    """The state after a rule, past any rules of one symbol that would only hand its value on."""
    state: State = below[column][-1]
    while type(action := state[kind]) is tuple and action[0] == _SAME and action[2] == -3:
        state = below[action[4]][-1]
    below[column][kind] = state
    return state


class Methods(dict[str, Callable[..., Any]]):
    """A builder's methods by name, bound on first use."""

    def __init__(self, builder: object) -> None:
        super().__init__({_SAME: lambda value: value})
        self._builder = builder

    def __missing__(self, name: str) -> Callable[..., Any]:
        method = self[name] = getattr(self._builder, name)
        return method  # type: ignore[no-any-return]


def run(start: str, kinds: Iterable[int], methods: Methods) -> Any:
    """Parse tokens of the given kinds. A builder gets a token as its number."""
    state, goal = _STARTS[start]
    stack: list[Any] = [None, state]
    at = 0
    try:
        for at, kind in enumerate(kinds):
            action = state[kind]
            while type(action) is tuple:
                builder, pick, under, top, column = action
                below = stack[under]
                state = below[column][kind] or _goto(below, column, kind)
                stack[top] = methods[builder](*pick(stack)), state
                action = state[kind]
            if action is not None:
                state = action
                stack += at, state
            elif state is goal and kind == KIND[END]:
                break
            elif kind not in _SKIPPED:
                raise Unexpected(at, {name for name in KINDS if _accepts(stack, KIND[name], goal)})
    except (RelayValueError, RelayTypeError) as error:
        raise Fault(str(error), max(at - 1, 0)) from None
    return stack[-2]


def _accepts(stack: list[Any], kind: int, goal: State) -> bool:
    """Whether a token would be shifted. The table alone says too much, since LALR merges states."""
    states = stack[-400:][1::2]
    while type(action := states[-1][kind]) is tuple:
        length = (-action[2] - 1) // 2
        if length >= len(states):
            return True
        del states[len(states) - length :]
        states.append(states[-1][action[4]][-1])
    return action is not None or (states[-1] is goal and kind == KIND[END])
