"""Text -> a checked expression tree. Python's parser reads the syntax, and nothing is run as Python."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from event_panel.core.errors import Refusal, suggest
from event_panel.core.plugins import load_plugins
from event_panel.dataset.events.functions import ACROSS_ASSETS, FUNCTIONS, SINCE
from event_panel.dataset.events.operators import OPERATORS, negation, same_text

MAX_LENGTH = 5000
MAX_DEPTH = 100
MAX_WINDOW = 100_000
ATTRIBUTES = "@attributes"  # their name among the streams

Type = Literal["number", "condition", "text", "any"]  # any: a stream's number or flag, or a plug-in's result


@dataclass(frozen=True)
class Node:
    """A constant, a column, or an operation on other nodes. Equal text means an equal series."""

    text: str
    type: Type
    constant: float | str | None = None
    column: tuple[str | None, str] | None = None  # stream (None for prices) and name
    operation: Callable[..., Any] | None = field(default=None, compare=False)
    inputs: tuple["Node", ...] = ()
    window: tuple[int, ...] = ()
    identity: str = ""
    context: str = ""  # what it needs beyond its inputs' own rows: SINCE, QUANTILES or one of ACROSS_ASSETS
    event: str = ""  # that SINCE counts from

    def walk(self) -> Iterator["Node"]:
        yield self
        for each in self.inputs:
            yield from each.walk()


Resolver = Callable[[str | None, str], Node]

_QUOTED_OR_DOTTED = re.compile(r"""("[^"]*"|'[^']*')|\b([^\W\d]\w*)\.(\w+)""")
_ALLOWED = "An expression holds + - * / **, comparisons, and/or/not, columns, numbers and trailing functions"


def parse(text: str, resolve: Resolver) -> Node:
    """`resolve` turns a stream (or None) and a name into a column, or refuses."""
    if len(text) > MAX_LENGTH:
        raise Refusal(f"has {len(text):,} characters, and an expression may have {MAX_LENGTH:,}. Split the rule")
    # rates.yield and rates.10y are good columns but bad Python, so they become rates['yield'].
    source = _QUOTED_OR_DOTTED.sub(lambda match: match[1] or f"{match[2]}[{match[3]!r}]", text)
    try:
        tree = ast.parse(source.replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it nests too deeply")
        raise Refusal(f"{text[:200]!r} is not an expression ({cause}). {_ALLOWED}") from None
    return _node(tree, resolve, 0)


def _node(tree: ast.expr, resolve: Resolver, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise Refusal(f"nests deeper than {MAX_DEPTH} levels. Split the rule")

    def inner(child: ast.expr) -> Node:
        return _node(child, resolve, depth + 1)

    match tree:
        case ast.Constant(str(words)):
            return Node(repr(words), "text", words)
        case ast.Constant(int(number) | float(number)) if abs(number) < 1e300:
            return _number(number)
        case ast.Name(name):
            return resolve(None, name)
        case ast.Subscript(ast.Name(stream), ast.Constant(str(name))):
            return resolve(stream, name)
        case ast.UnaryOp(ast.USub(), operand):
            value = _numeric(inner(operand))
            if isinstance(value.constant, float):
                return _number(-value.constant)
            return Node(f"(-{value.text})", "number", operation=np.negative, inputs=(value,))
        case ast.UnaryOp(ast.UAdd(), operand):
            return _numeric(inner(operand))
        case ast.UnaryOp(ast.Not(), operand):
            value = condition(inner(operand))
            return Node(f"(not {value.text})", "condition", operation=negation, inputs=(value,))
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            return _binary(operator, inner(left), inner(right))
        case ast.BoolOp(operator, values) if len(values) <= MAX_DEPTH:
            return _chain(operator, [inner(value) for value in values])
        case ast.Compare(left, operators, others) if len(others) < 3 and {*map(type, operators)} <= {*OPERATORS}:
            pairs = zip(operators, pairwise(map(inner, (left, *others))), strict=True)
            return _chain(ast.And(), [_binary(operator, *sides) for operator, sides in pairs])
        case ast.Call(ast.Name(name), arguments, []) if name == SINCE:
            return _since(arguments)
        case ast.Call(ast.Name(name), arguments, []) if name in ACROSS_ASSETS:
            return _across_assets(name, [inner(argument) for argument in arguments])
        case ast.Call(ast.Name(name), arguments, []):
            return _call(name, [inner(argument) for argument in arguments])
    raise Refusal(f"{ast.unparse(tree)[:200]!r} is not allowed. {_ALLOWED}")


def _number(number: float) -> Node:
    return Node(repr(float(number)).removesuffix(".0"), "number", float(number))


def _numeric(node: Node) -> Node:
    if node.type == "text":
        raise Refusal(f"{node.text} is text. Compare it with == or !=, or use it as a state")
    return node


def condition(node: Node) -> Node:
    if node.type not in ("condition", "any"):
        raise Refusal(f"{node.text} is not true or false. Compare it with something, as in x > 0")
    return node


def _chain(operator: ast.boolop, nodes: list[Node]) -> Node:
    return reduce(lambda left, right: _binary(operator, left, right), nodes)


def _binary(operator: ast.operator | ast.cmpop | ast.boolop, left: Node, right: Node) -> Node:
    symbol, operation = OPERATORS[type(operator)]
    text, sides = f"({left.text} {symbol} {right.text})", (left, right)
    if left.type == right.type == "text" and symbol in ("==", "!="):
        same = Node(f"({left.text} == {right.text})", "condition", operation=same_text, inputs=sides)
        return same if symbol == "==" else Node(text, "condition", operation=negation, inputs=(same,))
    checked = condition if isinstance(operator, ast.boolop) else _numeric
    kind: Type = "number" if isinstance(operator, ast.operator) else "condition"
    return Node(text, kind, operation=operation, inputs=tuple(map(checked, sides)))


def _since(arguments: list[ast.expr]) -> Node:
    match arguments:
        case [ast.Name(event) | ast.Constant(str(event))]:
            pass
        case [ast.Subscript(ast.Name(rule), ast.Constant(str(state)))]:
            event = f"{rule}.{state}"
        case _:
            raise Refusal("since takes the name of one event. Write since(beat), since(trend.up) or since('a b')")
    return Node(f"since({event!r})", "number", context=SINCE, event=event)


def _across_assets(name: str, arguments: list[Node]) -> Node:
    if not arguments or [each.column and each.column[0] for each in arguments[1:]] not in ([], [ATTRIBUTES]):
        raise Refusal(f"write {name}(x), or {name}(x, ATTRIBUTE) with a column of the attributes")
    text = f"{name}({', '.join(each.text for each in arguments)})"
    return Node(text, "number", inputs=(_numeric(arguments[0]), *arguments[1:]), context=name)


def _call(name: str, arguments: list[Node]) -> Node:
    if name not in FUNCTIONS:
        load_plugins()
    if name not in FUNCTIONS:
        raise Refusal(f"there is no function {name!r}. {suggest(name, [*FUNCTIONS, *ACROSS_ASSETS, SINCE])}")
    function = FUNCTIONS[name]
    series, rest = arguments[: function.series], arguments[function.series :]
    if not rest and function.default is not None:
        rest = [_number(function.default)]
    if len(series) < function.series or len(rest) != (function.least is not None):
        form = ["x"] * function.series + ["n"] * (function.least is not None)
        raise Refusal(f"{name} is given {len(arguments)} arguments. Write {name}({', '.join(form)})")
    window = tuple(_window(name, each, function.least or 0) for each in rest)
    text = f"{name}({', '.join(each.text for each in (*series, *rest))})"
    kind: Type = "any" if function.fingerprint else series[0].type if name == "lag" else "number"
    inputs = tuple(map(_numeric, series))
    identity = str(function.fingerprint or "")
    return Node(text, kind, operation=function.compute, inputs=inputs, window=window, identity=identity)


def _window(name: str, node: Node, least: int) -> int:
    bars = node.constant if isinstance(node.constant, float) else math.nan
    if bars < 0:
        raise Refusal(f"{name}(..., {node.text}) would read the future. Give a window of {least} or more")
    if not (bars.is_integer() and least <= bars <= MAX_WINDOW):
        raise Refusal(f"the window of {name} is {node.text}. Give a whole number from {least} to {MAX_WINDOW:,}")
    return int(bars)
