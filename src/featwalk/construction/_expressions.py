"""A new feature as plain data: a tree of operations on columns, its arithmetic and its name.

Missing values are NaN, and pass through every operation but ``fill`` and ``is_missing``. What is
undefined, such as a division by zero, is missing too. SQL can therefore compute the same values.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.table.names import as_operand
from featwalk._utils.arrays import Floats
from featwalk.construction._formulas import FUNCTIONS, MAX_VALUE, PAIRS

SECONDS_PER_DAY = 86_400

# The operations that read a column, and those that read more than their own row.
LEAVES = ("number", "date", "text")
LOOKUPS = ("frequency", "group_mean", "target_mean")
HISTORY = ("lag", "rolling_mean", "rolling_std")
DATE_PARTS = ("year", "month", "day", "weekday", "hour", "day_of_year")
# They only guard a feature against odd rows, so its name leaves them out.
GUARDS = ("null_if", "clip", "fill")


class Expression(NamedTuple):
    """An operation on some arguments. Fitted searches pickle it, so its fields must stay.

    ``value`` is a leaf's column, or the operation's constant. For ``group_mean`` it is the averaged
    column and its codes for 'missing', and for ``target_mean`` the target's output and its label.
    """

    op: str
    args: tuple["Expression", ...] = ()
    value: Any = None

    def nodes(self) -> Iterator["Expression"]:
        yield self
        for arg in self.args:
            yield from arg.nodes()

    def columns(self) -> list[str]:
        """The columns that it reads from a row, with any repeats."""
        return [node.value for node in self.nodes() if node.op in LEAVES]

    def uses(self, ops: tuple[str, ...]) -> bool:
        return any(node.op in ops for node in self.nodes())


def apply(op: str, *args: Expression | float, value: Any = None) -> Expression:
    """An expression, in which a plain number among the arguments becomes a constant."""
    nodes = (a if isinstance(a, Expression) else Expression("constant", (), float(a)) for a in args)
    return Expression(op, tuple(nodes), value)


def minus(expression: Expression, number: float) -> Expression:
    """Written so that its name has no double sign."""
    if number == 0:
        return expression
    return apply("difference" if number > 0 else "sum", expression, abs(number))


def number(column: str, missing_codes: tuple[float, ...] = ()) -> Expression:
    expression = Expression("number", value=column)
    for code in missing_codes:
        expression = apply("null_if", expression, value=code)
    return expression


def defined(values: Floats) -> Floats:
    """Make missing what is infinite, or too large for scikit-learn's trees."""
    return np.where(np.abs(values) <= MAX_VALUE, values, np.nan)


def _date_part(part: str, seconds: Floats) -> Floats:
    is_known = np.isfinite(seconds)
    moments = np.floor(np.where(is_known, seconds, 0)).astype(np.int64).astype("datetime64[s]")
    days, months, years = (moments.astype(f"datetime64[{unit}]") for unit in "DMY")
    parts: dict[str, Callable[[], Any]] = {
        "year": lambda: years.astype(np.int64) + 1970,
        "month": lambda: months.astype(np.int64) % 12 + 1,
        "day": lambda: (days - months).astype(np.int64) + 1,
        "weekday": lambda: (days.astype(np.int64) + 3) % 7 + 1,  # 1970 began on a Thursday.
        "hour": lambda: (moments - days).astype(np.int64) // 3600,
        "day_of_year": lambda: (days - years).astype(np.int64) + 1,
    }
    return np.where(is_known, parts[part](), np.nan)


def row_wise(expression: Expression, args: list[Floats]) -> Any:
    """The values of an operation that reads only its own row, from those of its arguments.

    Call it under ``np.errstate(all="ignore")``. A constant is a scalar.
    """
    op, _, value = expression
    match op:
        case "constant":
            return np.float64(value)
        case "ratio":
            return PAIRS[op].apply(args[0], np.where(args[1] == 0, np.nan, args[1]))
        case "sum" | "difference" | "product":
            return PAIRS[op].apply(args[0], args[1])
        case "log" | "log1p":
            values = FUNCTIONS[op].apply(args[0])
            return np.where(values == -np.inf, np.nan, values)
        case "sqrt" | "square" | "abs":
            return FUNCTIONS[op].apply(args[0])
        case "hinge":
            return np.maximum(args[0], 0)
        case "greater":
            return np.where(np.isnan(args[0]), np.nan, args[0] > value)
        case "clip":
            return np.clip(args[0], *value)
        case "fill":
            return np.where(np.abs(args[0]) <= MAX_VALUE, args[0], value)
        case "null_if":
            return np.where(args[0] == value, np.nan, args[0])
        case "is_missing":
            return np.isnan(args[0]).astype(float)
        case "days":
            return (args[0] - args[1]) / SECONDS_PER_DAY
    return _date_part(op, args[0])


# How tightly the operators bind. Anything else is a name or a call, and binds tighter.
_PRECEDENCE = {"greater": 0, "sum": 1, "difference": 1, "product": 2, "ratio": 2, "square": 3}
_TIGHTEST = 4


def as_text(
    expression: Expression, *, with_guards: bool, renamed: Mapping[str, str] | None = None
) -> str:
    """Its formula, in characters that LightGBM and XGBoost accept in a name."""

    def column(name: str) -> str:
        return as_operand((renamed or {}).get(name, name))

    def text(node: Expression, binding: int = 0) -> str:
        while node.op in GUARDS and not with_guards:
            node = node.args[0]
        written = unbracketed(node)
        return f"({written})" if _PRECEDENCE.get(node.op, _TIGHTEST) < binding else written

    def unbracketed(node: Expression) -> str:
        op, args, value = node
        if op in LEAVES:
            return f"seconds({column(value)})" if op == "date" else column(value)
        if op in (*DATE_PARTS, "days"):
            return f"{op}({'-'.join(column(arg.value) for arg in args)})"
        if op in PAIRS:
            binding = _PRECEDENCE[op]
            right = text(args[1], binding + (op in ("difference", "ratio")))
            return f"{text(args[0], binding)}{PAIRS[op].symbol}{right}"
        if op in FUNCTIONS:
            binding = {"square": _TIGHTEST, "log1p": 1}.get(op, 0)
            return FUNCTIONS[op].name_template.format(text(args[0], binding))
        inner = ";".join(map(text, args))
        match op:
            case "constant":
                return f"{value:.12g}"
            case "greater":
                return f"{text(args[0], 1)}>{value:.12g}"
            case "hinge":
                return f"max(0;{inner})"
            case "group_mean":
                return f"mean({column(value[0])}|{inner})"
            case "target_mean":
                label = "" if value[1] is None else f"{as_operand(value[1])}|"
                return f"target_mean({label}{inner})"
        constants = [] if value is None else [f"{each:.12g}" for each in np.atleast_1d(value)]
        return f"{op.removeprefix('rolling_')}({';'.join([inner, *constants])})"

    return text(expression)
