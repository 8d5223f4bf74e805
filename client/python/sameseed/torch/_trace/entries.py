"""The entries of a traced model's manifest."""

from collections.abc import Mapping, Sequence

import torch

from sameseed import _core
from sameseed._plans import LONG_NAMES
from sameseed._tracing.description import Description
from sameseed._tracing.formula import UNSET, Draw, Unknown
from sameseed._tracing.listing import Listing, Override
from sameseed._tracing.manifest_text import Entry, check_name
from sameseed._tracing.twins import Twins
from sameseed.errors import TraceError
from sameseed.torch._adapters.held import Held
from sameseed.torch._trace.describe import LEFT_TO_COMPUTE, description_of
from sameseed.torch._trace.storage import Storages

DTYPES = {f"torch.{long_name}": name for name, long_name in LONG_NAMES.items()}


class Entries:
    """One for each tensor of the state_dict.

    Attributes:
        computed: The values of the buffers that the listing calls computed.
    """

    def __init__(
        self,
        tensors: Sequence[Held],
        storages: Storages,
        overrides: Mapping[str, Override],
        tainted: bool,
    ) -> None:
        self.listing = listing = Listing()
        self.computed: dict[str, torch.Tensor] = {}
        self._storages, self._tainted = storages, tainted
        self._twins = Twins()
        self._tensors = {held.name: held.tensor.detach() for held in tensors}
        first_names: dict[object, str] = {}
        described: dict[str, Description | Unknown] = {}
        self._given: set[str] = set()
        for held in tensors:
            check_name(name := held.name)
            listing.entries[name], listing.dtypes[name] = {}, DTYPES.get(str(held.tensor.dtype), "")
            first = first_names.setdefault(held.place, name)
            if first != name and described[first] is not LEFT_TO_COMPUTE:
                listing.entries[name] = {"same_as": first}
            elif override := listing.overridden(name, overrides):
                self._given.add(name)
                described[name] = override
            else:
                is_buffer = held.key in held.module._buffers
                described[name] = self._describe(self._tensors[name], is_buffer)
        # A norm borrows the stream of its tensor, so that one must have its turn first.
        for name in sorted(described, key=lambda n: "norm" in getattr(described[n], "fields", ())):
            if isinstance(entry := self._entry(name, described[name]), Unknown):
                listing.failures[name] = entry.reason
            else:
                listing.entries[name] = entry

    def _describe(self, tensor: torch.Tensor, is_buffer: bool) -> Description | Unknown:
        if str(tensor.dtype) in DTYPES:
            return description_of(tensor, self._storages, is_buffer)
        if not is_buffer or tensor.is_meta or not self._storages.is_fixed(tensor):
            return Unknown(f"only a buffer that is not random can have the dtype {tensor.dtype}")
        unset = not self._storages.is_real(tensor) and UNSET in [
            p.formula for p in self._storages.read(tensor)
        ]
        return UNSET if unset else LEFT_TO_COMPUTE

    def _entry(self, name: str, description: Description | Unknown) -> Entry | Unknown:
        tensor = self._tensors[name]
        if isinstance(description, Unknown) and description is not LEFT_TO_COMPUTE:
            return description
        if self._tainted and name not in self._given and _may_be_random(description):
            return Unknown("its values may come from NumPy's or Python's random generator")
        if isinstance(description, Unknown):
            if not self._storages.realize(tensor):
                return Unknown("it shares its memory with random values")
            self.computed[name] = tensor
            kind = _core.buffer_dtype(str(tensor.dtype))
            return {"shape": list(tensor.shape), "dtype": kind, "computed": True}
        if (dtype := DTYPES.get(str(tensor.dtype))) is None:
            raise TraceError(f"{name}: no initializer gives the dtype {tensor.dtype}")
        stream: str | Unknown = name
        if description.draws and (owner := self._normed_tensor(tensor, description)):
            description.fields["norm"]["of"] = owner
        elif description.draws:
            shape = description.fields.get("norm", {}).get("of", {}).get("shape", tensor.shape)
            stream = self._twins.stream_of(name, shape, description.draws)
        if isinstance(stream, Unknown):
            return stream
        return description.entry(tensor.shape, dtype, stream)

    def _normed_tensor(self, tensor: torch.Tensor, description: Description) -> str | None:
        """The name of the tensor that these are the norms of, if the model still holds that."""
        norm = self._storages.read(tensor)[0].formula if "norm" in description.fields else None
        if not isinstance(norm, Draw) or norm.groups is None:
            return None
        for name, other in self._tensors.items():
            alike = other.shape == norm.groups.shape and not self._storages.is_real(other)
            if alike and tuple(self._storages.read(other)) == norm.groups.pieces:
                return name
        return None


def _may_be_random(description: Description | Unknown) -> bool:
    """Whether it has real values that another library's generator could have given."""
    if isinstance(description, Unknown):
        return True
    if description.draws:
        return "literal(" in str(description.fields)
    return description.fields not in ({"init": "zeros"}, {"init": "ones"})
