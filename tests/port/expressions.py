"""Initializer calls and the expressions in their arguments and steps."""

import ast
import math
import operator

import numpy as np

import functions

EXACT_LIMIT = 1 << 96
CONSTANTS = {"inf": math.inf, "pi": float.fromhex("0x1.921fb54442d18p+1")}
UNARY_FUNCTIONS = {
    "sqrt": lambda x: math.nan if x < 0 else math.sqrt(x),
    "exp": functions.exp,
    "expm1": functions.expm1,
    "log": functions.log,
}
BINARY_FUNCTIONS = {
    "min": lambda a, b: b if b < a or math.isnan(b) else a,
    "max": lambda a, b: b if b > a or math.isnan(b) else a,
}


def _divide(a, b):
    # Python raises on a zero divisor, where IEEE 754 gives an infinity or NaN.
    with np.errstate(all="ignore"):
        return float(np.float64(a) / np.float64(b))


OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
}


def _limit(value):
    return float(value) if isinstance(value, int) and abs(value) >= EXACT_LIMIT else value


def evaluate(node, names=CONSTANTS):
    match node:
        case ast.Constant(value):
            return _limit(value)
        case ast.Name(name):
            return names[name]
        case ast.List(items) | ast.Tuple(items):
            return [evaluate(item, names) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            return -evaluate(operand, names)
        case ast.BinOp(left, op, right):
            return _limit(OPERATORS[type(op)](evaluate(left, names), evaluate(right, names)))
        case ast.Call(ast.Name(name), [a]):
            return UNARY_FUNCTIONS[name](float(evaluate(a, names)))
        case ast.Call(ast.Name(name), [a, b]):
            operands = evaluate(a, names), evaluate(b, names)
            exact = all(isinstance(operand, int) for operand in operands)
            return BINARY_FUNCTIONS[name](*(operands if exact else map(float, operands)))
    raise ValueError(f"not an expression of format 1: {ast.unparse(node)}")


def parse(text):
    return ast.parse(text.strip(), mode="eval").body


def parse_call(text):
    """Return an initializer's name, positional arguments and keyword arguments."""
    node = parse(text)
    if isinstance(node, ast.Name):
        return node.id, [], {}
    keywords = {keyword.arg: evaluate(keyword.value) for keyword in node.keywords}
    return node.func.id, [evaluate(argument) for argument in node.args], keywords


def apply_steps(steps, values):
    """Return the f32 results of passing each of a vector's values through every step."""
    nodes = [parse(step) for step in steps]
    results = []
    for x in values.tolist():
        for node in nodes:
            x = float(evaluate(node, {**CONSTANTS, "x": x}))
            if not math.isfinite(x):
                raise ValueError(f"the step {ast.unparse(node)} gives {x}")
        results.append(x)
    return np.array(results, np.float32)
