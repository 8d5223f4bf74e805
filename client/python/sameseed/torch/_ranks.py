"""Work that every rank of a group does its own part of."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from sameseed.errors import InputError, MismatchError

Result = TypeVar("Result")


class Ranks:
    """A process group, or this process alone if there is none.

    Attributes:
        rank: This one's among all processes, for messages.
        position: This one's within the group.
    """

    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self._group = group
        self._distributed = dist.is_available() and dist.is_initialized()
        self.rank = dist.get_rank() if self._distributed else int(os.environ.get("RANK", "0"))
        self.position = dist.get_rank(group) if self._distributed else 0
        if self.position < 0:
            raise InputError(f"group: rank {self.rank} is not in it, and so must not call check")
        self.size = dist.get_world_size(group) if self._distributed else 1

    def gather(self, work: Callable[[], Result]) -> list[Result]:
        """Each rank's result, in two collectives. If any rank's work fails, all of them raise."""
        if not self._distributed:
            return [work()]
        gathered: list[Any] = [None] * self.size
        outcome: tuple[Any, Any]
        try:
            outcome = None, work()
        except Exception as error:  # The others are waiting, and must hear of it.
            kind = MismatchError if isinstance(error, MismatchError) else InputError
            outcome = kind, f"rank {self.rank}: {error}"
        dist.all_gather_object(gathered, outcome, group=self._group)
        for failure, result in gathered:
            if failure is not None:
                raise failure(result)
        return [result for _, result in gathered]
