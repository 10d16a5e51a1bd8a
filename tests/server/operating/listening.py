"""A listener with no services but health."""

from contextlib import contextmanager

from tenon.runtime.calls import Calls
from tenon.runtime.manager import Manager
from tenon.server.options.access import AccessOptions
from tenon.server.rpc.gate import Gate
from tenon.server.rpc.listener import Listener
from tenon.server.rpc.registry import Registry


def open_listener(listen="127.0.0.1:0", **rest):
    options = AccessOptions(listen=listen, **rest)
    gate = Gate(options)
    return Listener(options, Registry(gate, Calls(Manager(), 1)), gate)


@contextmanager
def listening(**options):
    """Yield its address."""
    listener = open_listener(**options)
    listener.start()
    listener.set_serving(True)
    try:
        yield listener.address
    finally:
        listener.stop(0)
