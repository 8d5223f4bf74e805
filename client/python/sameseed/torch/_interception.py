"""Sends calls of well-known init functions to our own definitions, on threads that are tracing.

It is each function's code that is exchanged, not the attribute of its module. So the exchange also
reaches those who imported the function by name, or who keep it in a table or a default argument.
"""

import contextlib
import functools
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any, TypeAlias

import torch

from sameseed.errors import TraceError
from sameseed.torch._init_functions import DEFINITIONS, OVERRIDABLE
from sameseed.torch._recorder import is_tracing

Definitions: TypeAlias = Mapping[FunctionType, Callable[..., Any]]

_lock = threading.Lock()  # Guards the two tables, and the functions' code.
_traces: Counter[FunctionType] = Counter()  # How many are under way with each function.
_own_code: dict[FunctionType, CodeType] = {}


def known_functions() -> Definitions:
    """Those of the libraries that have been imported so far, each with its definition."""
    found = {}
    packages = tuple(DEFINITIONS)
    for name, module in list(sys.modules.items()):
        if not name.startswith(packages) or module is None:
            continue
        package = next((p for p in packages if f"{name}.".startswith(f"{p}.")), "")
        for key, definition in DEFINITIONS.get(package, {}).items():
            # Not getattr, which makes a lazy module import more.
            if not isinstance(value := vars(module).get(key), FunctionType):
                continue
            function = inspect.unwrap(value)
            if getattr(function, "__globals__", None) is vars(module) and not function.__closure__:
                found[function] = definition
    return found


def _forward(*args: Any, **kwargs: Any) -> Any:
    # It runs with another module's globals, so its target takes the place of this constant.
    target: Any = "the target"
    return target(*args, **kwargs)


@functools.cache
def _forwarding_code(
    function: FunctionType, code: CodeType, definition: Callable[..., Any]
) -> CodeType:
    original = FunctionType(code, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    signature, understood = inspect.signature(original), inspect.signature(definition).parameters
    name = function.__name__

    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return original(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {key: value for key, value in bound.arguments.items() if key in understood}
        for key in bound.arguments.keys() - arguments.keys():
            if bound.arguments[key] is not signature.parameters[key].default:
                raise TraceError(f"tracing does not know what {key}= does in {name}")
        tensor = arguments.get("tensor")
        if name in OVERRIDABLE and torch.overrides.has_torch_function_variadic(tensor):
            return torch.overrides.handle_torch_function(function, (tensor,), **arguments)
        with torch.no_grad():
            return definition(**arguments)

    constants = tuple(call if c == "the target" else c for c in _forward.__code__.co_consts)
    return _forward.__code__.replace(co_consts=constants, co_name=name)


@contextlib.contextmanager
def intercepting(functions: Definitions) -> Iterator[None]:
    with _lock:
        for function, definition in functions.items():
            _traces[function] += 1
            code = _own_code.setdefault(function, function.__code__)
            function.__code__ = _forwarding_code(function, code, definition)
    try:
        yield
    finally:
        with _lock:
            for function in functions:
                _traces[function] -= 1
                if not _traces[function]:
                    function.__code__ = _own_code.pop(function)
