"""The entries of a traced model's manifest."""

from collections.abc import Mapping, Sequence

import torch

from sameseed import _core
from sameseed._plans import LONG_NAMES
from sameseed._tracing.description import Description
from sameseed._tracing.formula import UNSET, Draw, Unknown
from sameseed._tracing.generators import UNSEEN_DRAW, Use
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
        unlisted: The entries of the random tensors that are in no state dict.
    """

    def __init__(
        self,
        tensors: Sequence[Held],
        storages: Storages,
        overrides: Mapping[str, Override],
        use: Use,
    ) -> None:
        self.listing, self.unlisted = Listing(), Listing()
        self.computed: dict[str, torch.Tensor] = {}
        self._storages, self._overrides, self._use = storages, overrides, use
        self._twins = Twins()
        self._tensors = {held.name: held.tensor.detach() for held in tensors}
        self.given: set[str] = set()  # The names that have overrides.
        first_names: dict[object, str] = {}
        described: dict[str, Description | Unknown] = {}
        for held in tensors:
            self._open(self.listing, name := held.name)
            first = first_names.setdefault(held.place, name)
            if first != name and described[first] is not LEFT_TO_COMPUTE:
                self.listing.entries[name] = {"same_as": first}
            else:
                described[name] = self._describe(name, held.key in held.module._buffers)
        # A norm borrows the stream of its tensor, so that one must have its turn first.
        for name in sorted(described, key=lambda n: "norm" in getattr(described[n], "fields", ())):
            self._close(self.listing, name, described[name])

    def add_unlisted(self, name: str, tensor: torch.Tensor) -> None:
        self._tensors[name] = tensor.detach()
        self._open(self.unlisted, name)
        self._close(self.unlisted, name, self._describe(name, is_buffer=False))

    def _open(self, listing: Listing, name: str) -> None:
        check_name(name)
        listing.entries[name] = {}
        listing.dtypes[name] = DTYPES.get(str(self._tensors[name].dtype), "")

    def _close(self, listing: Listing, name: str, description: Description | Unknown) -> None:
        if isinstance(entry := self._entry(name, description), Unknown):
            listing.failures[name] = entry.reason
        else:
            listing.entries[name] = entry

    def _describe(self, name: str, is_buffer: bool) -> Description | Unknown:
        tensor = self._tensors[name]
        if override := self.listing.overridden(name, self._overrides):
            self.given.add(name)
            return override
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
        if name not in self.given and self._use.doubts(description):
            return UNSEEN_DRAW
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
            if alike and tuple(self._storages.read(other)) == norm.groups.patches:
                return name
        return None
