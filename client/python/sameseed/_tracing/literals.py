"""Real values as an initializer: a constant, eye, dirac or a literal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sameseed._tracing.formula import Unknown

# Beyond this, a buffer is left for the model to compute, and a weight is searched for structure.
MOST_LITERAL = 1 << 21

TOO_LONG = Unknown("it is too large for a literal, and has no structure that parts can say")
NOT_FINITE = Unknown("it holds inf or NaN, random values read back, or a part never initialized")


def literal(values: NDArray[Any]) -> str:
    """With the shortest numbers that give these values back."""
    flat = np.ravel(values)
    if flat.dtype.kind == "f":
        texts = [str(value).removesuffix(".0" if value else "") for value in flat.astype("f4")]
    else:
        texts = [str(int(value)) for value in flat.tolist()]
    if len(texts) > 1:
        return f"literal([{', '.join(texts)}])"
    return {"0": "zeros", "0.0": "zeros", "1": "ones"}.get(texts[0], f"constant({texts[0]})")


def _eye_or_dirac(values: NDArray[Any]) -> str | None:
    """eye or dirac, if that is what these values are."""
    if values.dtype.kind != "f" or not 2 <= values.ndim <= 5:
        return None
    ones = np.count_nonzero(values)
    if values.ndim == 2:
        return "eye" if ones == min(values.shape) and (values.diagonal() == 1).all() else None
    centres = values[(slice(None), slice(None), *(size // 2 for size in values.shape[2:]))]
    groups = np.count_nonzero(centres[:, 0])
    if groups == 0 or values.shape[0] % groups:
        return None
    diagonals = centres.reshape(groups, -1, values.shape[1]).diagonal(axis1=1, axis2=2)
    return f"dirac(groups={groups})" if ones == diagonals.size and (diagonals == 1).all() else None


def initializer_for(values: NDArray[Any], most: int = MOST_LITERAL) -> str | Unknown:
    """For values that are not empty. Narrow floats must have been widened to f32."""
    if values.dtype.kind == "f" and not np.abs(values).max() <= np.finfo("f4").max:
        return NOT_FINITE
    every = values
    while values.ndim and (values == values[0]).all():
        values = values[0]
    if values.ndim and (structured := _eye_or_dirac(every)):
        return structured
    return literal(values) if values.size <= most else TOO_LONG
