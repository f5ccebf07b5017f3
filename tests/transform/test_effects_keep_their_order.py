"""Random programs that are thick with effects, sharing, lets, branches and closures keep their values."""

import os
from random import Random

import pytest

import relaytext as rt
from relaytext import DFPattern, op

INT = rt.TensorType((), "int32")
PROGRAMS = int(os.environ.get("RELAYTEXT_EFFECT_PROGRAMS", "60"))


class Tangle:
    """Builds one program over int32 scalars and two cells. A value that is in scope may be used again."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.x = rt.Var("x", INT)
        self.cells = [rt.Var("cell"), rt.RefCreate(rt.const(5))]

    def module(self):
        body = self.block([self.x], [], 5)
        result = rt.Tuple([body, *map(rt.RefRead, self.cells)])
        return rt.Module.from_expr(rt.Function([self.x], rt.Let(self.cells[0], rt.RefCreate(self.x), result)))

    def block(self, values, functions, depth):
        values, functions, lets = list(values), list(functions), []
        for _ in range(self.random.randrange(4) if depth > 1 else 0):
            var = rt.Var("v")
            if self.random.random() < 0.25:
                lets.append((var, self.function(values, functions, depth - 1)))
                functions.append(var)
            else:
                lets.append((var, self.value(values, functions, depth - 1)))
                values.append(var)
        body = self.value(values, functions, depth)
        for var, value in reversed(lets):
            body = rt.Let(var, value, body)
        return body

    def function(self, values, functions, depth):
        params = [rt.Var("p", INT), rt.Var("q", INT)]
        return rt.Function(params, self.block([*values, *params], functions, depth - 1))

    def value(self, values, functions, depth):
        pick = self.random.choice
        if depth <= 0 or self.random.random() < 0.15:
            return pick([*values, *values[-3:], rt.const(pick([1, 2, 3]))])

        def below():
            return self.value(values, functions, depth - 1)

        def branch():
            return self.block(values, functions, depth - 2)

        def write():
            return rt.TupleGetItem(rt.Tuple([rt.RefWrite(pick(self.cells), below()), below()]), 1)

        def call():
            args = [below(), below()]
            return rt.Call(pick([*functions, None]) or self.function(values, functions, depth - 1), args)

        node = pick([
            *[lambda: op.add(below(), below()), lambda: op.negative(below())] * 3,
            *[lambda: op.subtract(below(), below()), call] * 2,
            lambda: op.multiply(below(), 3),
            lambda: rt.RefRead(pick(self.cells)),
            lambda: rt.If(op.less(below(), 2), branch(), branch()),
            lambda: rt.TupleGetItem(rt.Tuple([below(), below()]), pick([0, 1])),
            branch,
            write,
        ])()  # fmt: skip
        values.append(node)
        return node


PASSES = {
    "inline": rt.inline,
    "fold_constants": rt.fold_constants,
    "eliminate_common_subexpr": rt.eliminate_common_subexpr,
    "eliminate_dead_code": rt.eliminate_dead_code,
    "simplify": rt.simplify,
    "lambda_lift": rt.lambda_lift,
    "partition_graph": lambda mod: rt.partition_graph(mod, "npu", ["add", "negative"]),
    "partition": lambda mod: DFPattern("negative(%a) + %b", "negative(%f(%a, %b))").partition(mod),
    "rewrite": lambda mod: DFPattern("negative(%a) + %b").rewrite(mod, "%b - %a"),
    "extract": lambda mod: rt.extract(mod, mod["main"].body.body.fields),
    "print": lambda mod: rt.parse(rt.print(mod)),
}


def run(mod, x, **options):
    return rt.evaluate(mod, {"x": x} if mod["main"].params else {}, **options)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_every_pass_keeps_the_values(seed):
    before = Tangle(seed).module()
    wanted = [run(before, x) for x in (-4, 7)]
    for name, transform in PASSES.items():
        after = transform(before)
        assert [str(found) for found in rt.check(after) if found.severity == "error"] == [], name
        assert [run(after, x) for x in (-4, 7)] == wanted, name


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_part_has_the_values_that_the_whole_gave_it_or_is_refused(seed):
    whole, seen = Tangle(seed).module(), {}
    run(whole, 7, watch=seen.__setitem__)
    owners = rt.ir.Graph(whole).owners
    calls = [call for call in seen if owners[call] is whole["main"]]
    for count in (1, 2):
        outputs = Random(seed).sample(calls, min(count, len(calls)))
        try:
            found = run(rt.extract(whole, outputs), 7) if outputs else ()
        except rt.RelayTextError as error:
            assert len(outputs) == 2, error  # noqa: PT017
        else:
            assert list(found if isinstance(found, tuple) else [found]) == [seen[call] for call in outputs]
