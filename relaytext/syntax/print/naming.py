"""The names that variables are printed under. One keeps its own unless that would read back as another."""

from __future__ import annotations

from collections.abc import Iterator

from relaytext.ir import Expr, Var, walk
from relaytext.syntax.grammar.literals import quote, with_sigil
from relaytext.syntax.print.style import Style


class Precautions:
    """What one print found to be ambiguous, so that the next can avoid it. Nearly always nothing."""

    def __init__(self) -> None:
        #: Names that only one variable in the whole file may have.
        self.unique: set[str] = set()
        #: Names such as ``f.1`` that are used above their binder, and bare would be a field of ``%f``.
        self.quoted: set[str] = set()
        #: Projections such as ``%t.0`` that need brackets, because a variable has that name.
        self.bracketed: set[str] = set()
        #: Whether blocks get their temps at once, so that no temp is used above its definition.
        self.eager_blocks = False
        #: Whether each function is printed on its own, since they share what has no temp.
        self.functions_apart = False


class Names:
    def __init__(self, style: Style, precautions: Precautions) -> None:
        self._style, self._precautions = style, precautions
        #: The name of each variable that has been given one, without its sigil.
        self.given: dict[Var, str] = {}
        #: The variables whose name was changed.
        self.changed: list[tuple[Var, str]] = []
        #: The names that a new variable must not hide.
        self.taken: set[str] = set()
        #: The names of variables that are used out of scope, where only the name tells which is meant.
        self.out_of_scope: set[str] = set()
        self.projections: set[str] = set()
        self._ever: set[str] = set()
        self._twice: set[str] = set()
        self._free: set[str] = set()
        self._free_variables: set[Expr] = set()
        self._function: Expr | None = None
        self._wanted: set[str] | None = None
        self._counters: dict[str, int] = {}
        self._in_function: list[str] = []
        self._ambiguous: set[str] = set()

    def start_function(self, function: Expr) -> list[Var]:
        """Returns the earlier functions' free variables that must be declared again for this one."""
        self._end_function()
        self._function, self._wanted = function, None
        self._counters.clear()
        self.taken.clear()
        if not self._style.shares_across_functions:
            self.given.clear()
            self._free_variables.clear()
        carried = (
            [node for node in walk(function) if node in self._free_variables] if self._free_variables else []
        )
        variables = [node for node in carried if isinstance(node, Var)]
        self.taken.update(self.given[var] for var in variables)
        return [var for var in variables if self.given[var] in self._twice]

    def _end_function(self) -> None:
        if self.projections:
            self._ambiguous |= self.projections.intersection(self._in_function) | (
                self.projections & self._free
            )
        self.projections.clear()
        self._in_function.clear()

    def give(self, var: Var, *, free: bool = False) -> str:
        """A name for a variable that has none, with its sigil."""
        name = self._style.variable_name(var.name_hint)
        is_made_up = name != var.name_hint
        if is_made_up or name in self.taken or (name in self._ever and name in self._precautions.unique):
            name = self._numbered(name, first=0 if is_made_up else 1)
        if name in self._ever:
            self._twice.add(name)
        if name != var.name_hint and var.name_hint:
            self.changed.append((var, name))
        self.given[var] = name
        if free:
            self.note_free(var)
        self.taken.add(name)
        self._ever.add(name)
        self._in_function.append(name)
        return self.spelled(name)

    def note_free(self, var: Var) -> None:
        self._free.add(self.given[var])
        self._free_variables.add(var)

    def spelled(self, name: str) -> str:
        if name.isidentifier():
            return "%" + name
        return "%" + quote(name) if name in self._precautions.quoted else with_sigil("%", name)

    def is_variable(self, name: str) -> bool:
        return name in self._ever or self._is_wanted(name)

    def _is_wanted(self, name: str) -> bool:
        """Whether some variable of this function has the name, be it named yet or not."""
        if self._wanted is None:
            variables = walk(self._function) if self._function else ()
            self._wanted = {node.name_hint for node in variables if isinstance(node, Var)}
        return name in self._wanted

    def _numbered(self, base: str, first: int) -> str:
        number = self._counters.get(base, first)
        while (
            (name := f"{base}{number or ''}") in self.taken
            or self._is_wanted(name)
            or (name in self._ever and self._precautions.unique)
        ):
            number += 1
        self._counters[base] = number + 1
        return name

    def needs_brackets(self, projection: str) -> bool:
        self.projections.add(projection)
        return projection in self._precautions.bracketed

    def take_precautions(self) -> bool:
        """Note what was ambiguous in this print. True if it must be done again."""
        self._end_function()
        known = self._precautions
        unique = self.out_of_scope & self._twice
        quoted = {name for name in self.out_of_scope if not self._ever.isdisjoint(_stems(name))}
        again = not (unique <= known.unique and quoted <= known.quoted and self._ambiguous <= known.bracketed)
        known.unique |= unique
        known.quoted |= quoted
        known.bracketed |= self._ambiguous
        return again


def _stems(name: str) -> Iterator[str]:
    """The variables that a name could be taken for a field of."""
    stem, dot, field = name.rpartition(".")
    while dot and field.isdecimal():
        yield stem
        stem, dot, field = stem.rpartition(".")
