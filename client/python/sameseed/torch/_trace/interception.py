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
from collections.abc import Callable, Iterator, Mapping, Set
from types import CodeType, FunctionType
from typing import Any

import torch

from sameseed.errors import TraceError
from sameseed.torch._trace.init_functions import DEFINITIONS, OVERRIDABLE, SCALE_HELPERS
from sameseed.torch._trace.recorder import is_tracing

_seen: dict[FunctionType, Callable[..., Any]] = {}  # Each with its definition.
_lock = threading.Lock()  # Guards _traces, and the functions' code.
_traces: Counter[FunctionType] = Counter()  # How many are under way with each function.


def _is_defined_in(function: object, namespace: Mapping[str, Any]) -> bool:
    return getattr(function, "__globals__", None) is namespace


def known_functions() -> Set[FunctionType]:
    """Those of the libraries that have been imported so far.

    One that has been seen is remembered, since libraries replace each other's for a while.
    """
    packages = tuple(DEFINITIONS)
    for name, module in list(sys.modules.items()):
        if not name.startswith(packages) or module is None:
            continue
        package = next((p for p in packages if f"{name}.".startswith(f"{p}.")), "")
        for key, definition in DEFINITIONS.get(package, {}).items():
            # Not getattr, which makes a lazy module import more.
            if not isinstance(value := vars(module).get(key), FunctionType):
                continue
            function = inspect.unwrap(value, stop=_seen.__contains__)
            if _is_defined_in(function, vars(module)) and not function.__closure__:
                _seen[function] = definition
    return set(_seen)


def _forward(*args: Any, **kwargs: Any) -> Any:
    # It runs with another module's globals, so its target takes the place of this constant.
    target: Any = "the target"
    return target(*args, **kwargs)


@functools.cache
def _exchange_for(function: FunctionType) -> tuple[CodeType, FunctionType]:
    """The code that takes the place of a function's own, and a copy of the function as it was."""
    namespace, definition = function.__globals__, _seen[function]
    original = FunctionType(function.__code__, namespace, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    original.__annotations__ = function.__annotations__
    parameters, name = inspect.signature(original).parameters, function.__name__
    defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
    unknown = parameters.keys() - inspect.signature(definition).parameters.keys()
    helpers = SCALE_HELPERS.get(name.split("_")[0], ())

    def call(*args: Any, **kwargs: Any) -> Any:
        # Several times faster than Signature.bind. dict raises TypeError for a repeated argument.
        arguments = defaults | dict(**dict(zip(parameters, args, strict=False)), **kwargs)
        if (
            not is_tracing()
            or len(args) > len(parameters)
            or arguments.keys() != parameters.keys()
            or not all(_is_defined_in(namespace.get(key, function), namespace) for key in helpers)
        ):
            return original(*args, **kwargs)
        for key in unknown:
            if arguments.pop(key) is not parameters[key].default:
                raise TraceError(f"tracing does not know what {key}= does in {name}")
        tensor = arguments.get("tensor")
        if name in OVERRIDABLE and torch.overrides.has_torch_function_variadic(tensor):
            return torch.overrides.handle_torch_function(function, (tensor,), **arguments)
        with torch.no_grad():
            return definition(**arguments)

    constants = tuple(call if c == "the target" else c for c in _forward.__code__.co_consts)
    return _forward.__code__.replace(co_consts=constants, co_name=name), original


@contextlib.contextmanager
def intercepting(functions: Set[FunctionType]) -> Iterator[None]:
    with _lock:
        for function in functions:
            _traces[function] += 1
            # inspect and TorchScript follow __wrapped__ to the real signature and source.
            function.__code__, vars(function)["__wrapped__"] = _exchange_for(function)
    try:
        yield
    finally:
        with _lock:
            for function in functions:
                _traces[function] -= 1
                if not _traces[function]:
                    function.__code__ = vars(function).pop("__wrapped__").__code__


known_functions()
