"""Everything that sameseed raises is one of these, or an OSError from a file."""


class SameseedError(Exception):
    """The base of the others."""


class InputError(SameseedError, ValueError):
    """An argument or a manifest is wrong. The message names the tensor and the field."""


class TraceError(InputError):
    """A model initializes a tensor in a way that a manifest cannot express."""


class MismatchError(SameseedError, RuntimeError):
    """Weights are not the expected ones."""


class DeviceError(SameseedError, RuntimeError):
    """A processor or a GPU failed, or failed its self-test."""


class ServerError(SameseedError, ConnectionError):
    """No server could be used."""


class DataLossError(ServerError):
    """What arrived from a server does not match its checksum."""
