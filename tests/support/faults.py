"""Things to put between a client and a real server, on loopback."""

import contextlib
import socket
import threading
from concurrent import futures

import grpc

from programs import stubs


def connect(address, *options):
    """A connection of its own."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options]
    return grpc.insecure_channel(address, options)


@contextlib.contextmanager
def proxy(address, fault, at, in_request=None):
    """Once, at byte `at` of a server's answers, does `fault`: flip, drop, repeat or cut.

    With `in_request`, it strikes what a client sends instead, counting from those bytes.
    Yields the proxy's address, and an event that is set when it has struck.
    """
    host, port = address.split(":")
    struck = threading.Event()

    def pump(source, target, faulty):
        position = 0
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                index = at - position
                if in_request:
                    index = data.find(in_request) + at if in_request in data else -1
                position += len(data)
                if faulty and 0 <= index < len(data) and not struck.is_set():
                    struck.set()
                    if fault == "cut":
                        break
                    byte = data[index : index + 1]
                    new = {"flip": bytes([byte[0] ^ 1]), "drop": b"", "repeat": byte * 2}[fault]
                    data = data[:index] + new + data[index + 1 :]
                target.sendall(data)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def relay(client):
        with client, socket.create_connection((host, int(port))) as server:
            up = threading.Thread(target=pump, args=(client, server, in_request), daemon=True)
            up.start()
            pump(server, client, not in_request)
            up.join()

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", struck
        listener.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def odd_replica(address, formats=(1,), version=None, seed_error=0, flip_data=False):
    """A real server behind a relay that makes it another release, or a faulty machine."""
    _, services = stubs()

    def skewed(request):
        for tensor in request.tensors:
            tensor.spec.seed ^= seed_error
        return request

    class Relay(services.SameseedServicer):
        def GetCapabilities(self, request, context):
            capabilities = real.GetCapabilities(request)
            capabilities.formats[:] = formats
            capabilities.version = version or capabilities.version
            return capabilities

        def StreamChecksum(self, request, context):
            yield from real.StreamChecksum(skewed(request))

        def Generate(self, request, context):
            for response in real.Generate(skewed(request)):
                if flip_data:
                    response.data = bytes([response.data[0] ^ 1]) + response.data[1:]
                yield response

    with connect(address) as channel:
        real = services.SameseedStub(channel)
        relay = grpc.server(futures.ThreadPoolExecutor(4))
        services.add_SameseedServicer_to_server(Relay(), relay)
        port = relay.add_insecure_port("127.0.0.1:0")
        relay.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            relay.stop(0).wait()
