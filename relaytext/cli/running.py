"""What ``run`` and ``compare`` share: their inputs, the names of values, and progress on a terminal."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from relaytext.analysis.problems import named
from relaytext.cli.feeds import Feed, add_input_option, add_params_option, feeds_of, weights_of
from relaytext.cli.inputs import name_of, read_bytes
from relaytext.cli.nodes import NodeNames
from relaytext.errors import RelayValueError
from relaytext.evaluation.arguments import assigned, checked_inputs
from relaytext.evaluation.inputs import InputMaker
from relaytext.evaluation.machine import MAX_CALLS, OPERATOR_CALLS, Observer, Program, evaluate
from relaytext.evaluation.values import EvaluationError, Value, described, fields_of
from relaytext.files.params import read_array
from relaytext.ir import Call, Constant, Expr, Graph, Let, TensorType, Var, type_of
from relaytext.ir.types import Dim
from relaytext.op.arrays import Array, type_of_array
from relaytext.wording import clip, counted, listed

#: The name of what ``@main`` returns, where a NODE is expected.
RESULT = "result"
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?inf|nan")
_WITH_FIELDS = re.compile(r"(.*?)((?:\.[0-9]{1,9}){0,100})", re.DOTALL)
_SECONDS_BETWEEN_REPORTS = 0.5


def add_input_options(parser: argparse.ArgumentParser) -> None:
    help = (
        "a .npy file for a parameter of @main, a number for a scalar, or a shape to fill with made-up values"
    )
    add_input_option(parser, "NAME=x.npy|SHAPE", help)
    add_params_option(parser)
    parser.add_argument(
        "--random", metavar="SEED", type=int, nargs="?", const=0, help="make up the inputs that are not given"
    )


def given_inputs(
    args: argparse.Namespace, params: Sequence[Var]
) -> tuple[dict[str, Any], dict[str, list[Dim]]]:
    """The values that the options give, and the shapes of those that are to be made up, by name."""
    by_name = {param.name_hint: param for param in params}

    def parameter_name(name: str) -> str:
        return name if name in by_name else name.removeprefix("%")

    weights = weights_of(args)
    values: dict[str, Any] = {
        name: weight for name, weight in weights.items() if parameter_name(name) in by_name
    }
    if spare := [clip(name) for name in weights if name not in values]:
        message = f"--params: @main has no parameter for {listed(spare)}"
        if not values:
            raise RelayValueError(message)
        print(message, file=sys.stderr)
    shapes = {}
    for feed in feeds_of(args):
        name = parameter_name(feed.name)
        for spelling in {name, f"%{name}"}:  # an --input overrides a file of weights
            if parameter_name(spelling) == name:
                values.pop(spelling, None)
        if name in by_name and (number := _scalar(feed, by_name[name])) is not None:
            values[name] = number
        elif (shape := feed.shape) is not None:
            shapes[name] = shape
        else:
            values[name] = read_array(read_bytes(feed.text), name_of(feed.text))
    return values, shapes


def _scalar(feed: Feed, param: Var) -> float | None:
    type_ = param.type_annotation or type_of(param)
    if not isinstance(type_, TensorType) or type_.shape:
        return None
    if feed.text.lower() in ("true", "false"):
        return feed.text.lower() == "true"
    if len(feed.text) > 100 or not _NUMBER.fullmatch(feed.text):
        return None
    return int(feed.text) if feed.text.lstrip("+-").isdigit() else float(feed.text)


def inputs_for(
    program: Program, values: Mapping[str, Any], shapes: Mapping[str, Any], seed: int | None
) -> dict[Var, Value]:
    """The inputs of a run. Those that have only a shape are made up, and with a seed all that are missing."""
    given = checked_inputs(program.node, program.params, values)
    sized = assigned(program.params, shapes)
    missing = [
        param for param in program.params if param not in given and (seed is not None or param in sized)
    ]
    if missing:
        known = {
            param: type_of_array(value) for param, value in given.items() if isinstance(value, numpy.ndarray)
        }
        given |= InputMaker(program.node, known | sized).values(missing, seed or 0)
    try:
        return program.checked({param: given[param] for param in program.params if param in given})
    except EvaluationError as error:
        raise EvaluationError(f"{error.reason}; use --input, --params or --random", error.node) from None


def files_read(args: argparse.Namespace) -> list[str]:
    return [name_of(path) for path in (*args.params, *[feed.text for feed in args.input])]


def named_arrays(name: str, value: Value) -> Iterator[tuple[str, Array]]:
    """The tensors of a value. A field adds its index to the name, as in ``%3.0``."""
    stack = [(name, value, 0)]
    while stack:
        name, value, depth = stack.pop()
        if isinstance(value, numpy.ndarray):
            yield name, value
        elif depth > 100:
            raise RelayValueError(f"{clip(name)} is nested too deep to list; use relaytext.evaluate")
        stack += reversed([(f"{name}.{at}", field, depth + 1) for at, field in enumerate(fields_of(value))])


class ChosenNodes:
    """The values that some NODE arguments mean. ``%3.0`` is a field of ``%3``, and ``result`` the result."""

    def __init__(self, program: Program, names: NodeNames, words: Iterable[str]) -> None:
        self._program, self._names, self._graph = program, names, Graph(program.node)
        #: The words for each node that computes a value, each with the fields to take. None is the result.
        self._words: dict[Expr | None, list[tuple[str, list[int]]]] = {}
        for each in words:
            node, fields = self._meaning(each)
            self._words.setdefault(node, []).append((each, fields))

    def _meaning(self, words: str) -> tuple[Expr | None, list[int]]:
        stem, suffix = _WITH_FIELDS.fullmatch(words).groups()  # type: ignore[union-attr]
        fields = [int(index) for index in suffix.split(".")[1:]]
        if stem == RESULT:
            return None, fields
        if fields and stem in self._names and words not in self._names:
            return self._computing(self._names.find(stem)), fields
        return self._computing(self._names.find(words)), []

    def _computing(self, node: Expr) -> Expr:
        """A let and its variable only stand for the node that computes their value."""
        node = self._graph.value_of(node)
        while isinstance(node, Let):
            node = self._graph.value_of(node.body)
        return node

    def is_given(self, words: str) -> bool:
        """Whether some words mean an input or a constant, which the program does not compute."""
        return isinstance(self._meaning(words)[0], (Var, Constant))

    def __contains__(self, node: object) -> bool:
        return node in self._words or node in OPERATOR_CALLS  # whose count is the progress

    def run(
        self,
        inputs: Mapping[Var, Value],
        report: Callable[[str, Value], None],
        progress: Progress,
        max_calls: int = MAX_CALLS,
        watch: Observer | None = None,
    ) -> None:
        """Report each value as it comes, under its words. One that never comes is an error.

        ``watch`` gets each call of an operator before that.
        """
        waiting = set(self._words)

        def observe(node: Expr | None, args: Sequence[Value], value: Value) -> None:
            if isinstance(node, Call):
                progress.count(node)
            if watch and node in OPERATOR_CALLS:
                watch(node, args, value)
            waiting.discard(node)
            for words, fields in sorted(self._words.get(node, ()), key=lambda each: each[1]):
                report(words, _field_of(value, fields, words))

        for node in self._words:
            if isinstance(node, Var) and node in inputs:
                observe(node, (), inputs[node])
            elif isinstance(node, Constant):
                observe(node, (), evaluate(node))
        observe(None, (), self._program.run(inputs, observe, self, max_calls))
        for node, ((words, _), *_) in self._words.items():
            if node and node in waiting:
                why = "is no input" if isinstance(node, Var) else "did not run on these inputs"
                raise node.error(f"{clip(words)} has no value to show, since {named(node)} {why}")


def _field_of(value: Value, fields: Sequence[int], words: str) -> Value:
    for index in fields:
        if index >= len(fields_of(value)):
            raise RelayValueError(f"{clip(words)}: {described(value)} has no field {index}")
        value = fields_of(value)[index]
    return value


class Progress:
    """A line on the terminal that counts the calls of a run, once that takes a while."""

    def __init__(self) -> None:
        self.is_on = sys.stderr.isatty()
        self._calls, self._is_shown = 0, False
        self._next = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: object) -> None:
        self.clear()

    def count(self, node: Expr) -> None:
        self._calls += 1
        if self.is_on and (now := time.monotonic()) > self._next:
            self._next, self._is_shown = now + _SECONDS_BETWEEN_REPORTS, True
            line = f" of line {node.location.line:,}" if node.location else ""
            report = f"{counted(self._calls, 'call')} so far, at {named(node)}{line}"
            print(f"\r\x1b[K{report}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
