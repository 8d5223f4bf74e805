"""A process group as the ranks that judge a model."""

import os
from functools import partial
from typing import TypeAlias

import torch
import torch.distributed as dist

from sameseed._judging.ranks import Counts, Ranks
from sameseed.errors import InputError

Group: TypeAlias = "dist.ProcessGroup | None"


def _sum(group: Group, counts: Counts) -> Counts:
    devices = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    # init_process_group(device_id=) binds a GPU without making it the current one.
    bound = getattr(dist.group.WORLD if group is None else group, "bound_device_id", None)
    total = torch.from_numpy(counts).to("cpu" if "cpu" in devices else bound or devices[0])
    dist.all_reduce(total, group=group)
    return total.cpu().numpy()


def ranks_of(group: Group) -> Ranks:
    """This process alone, if there are no process groups."""
    if not dist.is_available() or not dist.is_initialized():
        return Ranks(int(os.environ.get("RANK", "0")))
    if (position := dist.get_rank(group)) < 0:
        raise InputError(f"group: rank {dist.get_rank()} is not in it, and so must not take part")
    return Ranks(dist.get_rank(), position, dist.get_world_size(group), partial(_sum, group))
