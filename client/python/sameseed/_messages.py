"""The responses of sameseed.v1, from a descriptor pool of their own."""

import functools
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


@functools.cache
def _classes() -> dict[str, Any]:
    """All are kept, since protobuf before 4.25 crashes if one that it made is collected."""
    pool = descriptor_pool.DescriptorPool()
    data = resources.files("sameseed").joinpath("sameseed.binpb").read_bytes()
    (file,) = descriptor_pb2.FileDescriptorSet.FromString(data).file
    pool.Add(file)
    descriptors = list(pool.FindFileByName(file.name).message_types_by_name.values())
    for descriptor in descriptors:
        descriptors.extend(descriptor.nested_types)
    return {d.full_name: message_factory.GetMessageClass(d) for d in descriptors}


def message(name: str) -> Any:
    return _classes()[f"sameseed.v1.{name}"]
