"""The shift/reduce loop over Lark's table. It calls a builder's methods, and makes no tree.

The stack holds a value and a state for each symbol that has been read. The latest symbol's are kept in
local variables instead, since most rules take that symbol alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from operator import itemgetter
from typing import Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.syntax.grammar.lexer import KIND, KINDS, Fault
from relaytext.syntax.grammar.table import END, load_table

# A state is a list with a column for each symbol. That of a token holds the state to shift to, a Reduction,
# or None. That of a rule holds a list: for each token that may follow, the state to go to once it is known,
# and last the state that the table gives.
State = list[Any]
_SKIPPED = {KIND["COMMENT"], KIND["ANNOTATION"]}
#: The bottom of the stack holds what every rule can pick: None for a part that is absent, and the builder.
_ABSENT, _BUILDER = 0, 1
#: How many symbols an error message looks back.
_LOOK_BACK = 200


class Unexpected(Exception):
    """The token numbered ``at`` cannot come next. One of the terminals in ``expected`` could."""

    def __init__(self, at: int, expected: set[str]) -> None:
        self.at, self.expected = at, expected


class Reduction:
    """One rule of the grammar. ``taken`` has the position of each symbol that its method takes."""

    __slots__ = (
        "column",
        "method",
        "length",
        "takes_latest",
        "takes_ends",
        "first",
        "earlier",
        "hands_on",
        "arguments",
        "symbols",
    )

    def __init__(self, column: int, method: str, length: int, taken: list[int | None]) -> None:
        self.column, self.method, self.length = column, method, length
        self.takes_latest = length == 1 and taken == [0]
        #: Whether it takes its first symbol and its last, and where those before the last are on the stack.
        self.takes_ends = length > 1 and taken == [0, length - 1]
        self.first, self.earlier = 2 - 2 * length, slice(2 - 2 * length, None)
        #: Whether it only gives a symbol another name, and so can be skipped.
        self.hands_on = self.takes_latest and method == "same"
        places = [_ABSENT if position is None else 2 * (position - length) for position in taken]
        self.arguments = (
            itemgetter(_BUILDER, *places) if places else itemgetter(slice(_BUILDER, _BUILDER + 1))
        )
        #: Where its symbols are on the stack.
        self.symbols = slice(-2 * length, None) if length else slice(0, 0)


def _link() -> dict[str, tuple[State, State]]:
    """The first and the last state of each start rule."""
    table = load_table()
    columns = {name: i for i, name in enumerate([*KINDS, *dict.fromkeys(rule[0] for rule in table["rules"])])}
    reductions = [Reduction(columns[symbol], *rest) for symbol, *rest in table["rules"]]
    states: list[State] = [[None] * len(columns) for _ in table["states"]]
    not_yet_known: list[State | None] = [None] * len(KINDS)
    for state, (shifts, reduces) in zip(states, table["states"], strict=True):
        for symbol, target in shifts.items():
            state[columns[symbol]] = states[target] if symbol in KIND else [*not_yet_known, states[target]]
        for rule, symbols in reduces.items():
            reduction = reductions[int(rule)]
            for symbol in symbols.split():
                state[columns[symbol]] = reduction
    return {name: (states[number], states[end]) for number, (name, end, _) in enumerate(table["starts"])}


_STARTS = _link()


def _goto(below: State, column: int, kind: int) -> State:
    """The state after a rule, past any rules that would only hand its value on."""
    state: State = below[column][-1]
    while type(action := state[kind]) is Reduction and action.hands_on:
        state = below[action.column][-1]
    below[column][kind] = state
    return state


@cache
def _methods(builder: type) -> dict[str, Callable[..., Any]]:
    return {name: getattr(builder, name) for _, name, *_ in load_table()["rules"] if hasattr(builder, name)}


def run(start: str, kinds: Iterable[int], builder: Any) -> Any:
    """Parse tokens of the given kinds. A builder gets a token as its number."""
    methods = _methods(builder.__class__)
    state, goal = _STARTS[start]
    below = state
    stack: list[Any] = [None, builder]
    value = None
    at = 0
    try:
        for at, kind in enumerate(kinds):
            action = state[kind]
            while type(action) is Reduction:
                if action.takes_latest:
                    value = methods[action.method](builder, value)
                elif action.takes_ends:
                    value = methods[action.method](builder, stack[action.first], value)
                    del stack[action.earlier]
                    below = stack[-1]
                else:
                    stack.append(value)
                    stack.append(state)
                    value = methods[action.method](*action.arguments(stack))
                    del stack[action.symbols]
                    below = stack[-1]
                state = below[action.column][kind] or _goto(below, action.column, kind)
                action = state[kind]
            if action is not None:
                stack.append(value)
                stack.append(state)
                below, state, value = state, action, at
            elif state is goal and kind == KIND[END]:
                break
            elif kind not in _SKIPPED:
                states = [*stack[_BUILDER + 2 :: 2][-_LOOK_BACK:], state]
                raise Unexpected(at, {name for name in KINDS if _accepts(states[:], KIND[name], goal)})
    except (RelayValueError, RelayTypeError) as error:
        raise Fault(str(error), max(at - 1, 0)) from None
    return value


def _accepts(states: list[State], kind: int, goal: State) -> bool:
    """Whether a token would be shifted. The table alone says too much, since LALR merges states."""
    while type(action := states[-1][kind]) is Reduction:
        if action.length >= len(states):
            return True
        del states[len(states) - action.length :]
        states.append(states[-1][action.column][-1])
    return action is not None or (states[-1] is goal and kind == KIND[END])
