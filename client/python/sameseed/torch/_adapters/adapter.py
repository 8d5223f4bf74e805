"""What sameseed asks of a framework. Each default is right for one that has no such rule."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import ClassVar

from torch import nn

from sameseed.torch._adapters.held import Held, Modules


class Adapter:
    """
    Attributes:
        name: What messages call the framework, and the `adapter` of the tensors that it shards.
        shard_marks: The attributes, with their values, by which a tensor says that it is a shard.
        trainer_marks: The attributes that a tensor has once the framework keeps its gradient.
        wrappers: Its wrapper classes, each with the one child that counts.
    """

    name: ClassVar[str]
    shard_marks: ClassVar[Mapping[str, bool]] = {}
    trainer_marks: ClassVar[frozenset[str]] = frozenset()
    wrappers: ClassVar[Mapping[str, str]] = {}

    def adapt(self, modules: Modules, held: list[Held]) -> list[Held]:
        """Takes the list of a model's tensors, and corrects the entries of its own."""
        raise NotImplementedError

    def unwrap(self, model: nn.Module, names: Sequence[str]) -> nn.Module:
        """The module whose tensors a manifest with these names describes."""
        return model

    def numbering(self, module: nn.Module, key: str) -> list[str] | None:
        """The whole model's numbers for the items of a ModuleList, if a rank has only some."""
        return None

    def reshard(self, module: nn.Module) -> None:
        """Puts the real shards back, where a forward pass has left gathered copies."""

    def splits_no_tensors(self) -> bool:
        """Whether a tensor that has its shard marks is whole nonetheless."""
        return False

    def while_tracing(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def is_spread(self, modules: Modules, held: list[Held]) -> bool:
        """Whether each rank builds only a part of the model."""
        return False

    def is_stand_in(self, held: Held) -> bool:
        """Whether it is a copy, to which another rank gives its values."""
        return False
