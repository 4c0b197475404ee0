"""Makes a fork or an exit wait for the jitted calls of other threads.

A trace needs the GIL to end, and other calls of its function wait for it inside the library. The library's own wait at
a fork or an exit holds the GIL, so this one comes first, and lets go of it.
"""

import atexit
import os
import threading

from topcell import _core
from topcell._tensors import Tensor

_gate = threading.RLock()
# For each thread that is in a jitted call, a lock that it holds until the call ends.
_calls: "dict[int, threading.Lock]" = {}


def _close() -> None:
    _gate.acquire()
    for thread, running in list(_calls.items()):
        if thread != threading.get_ident():
            running.acquire()
            running.release()


def _open_in_child() -> None:
    for thread in set(_calls) - {threading.get_ident()}:
        del _calls[thread]
    _gate.release()


def call_jitted(handle: _core.Function, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    thread = threading.get_ident()
    if thread in _calls:
        return _core.jit_call(handle, inputs)
    running = threading.Lock()
    with running:
        try:
            with _gate:
                _calls[thread] = running
            return _core.jit_call(handle, inputs)
        finally:
            _calls.pop(thread, None)


os.register_at_fork(before=_close, after_in_parent=_gate.release, after_in_child=_open_in_child)
atexit.register(_close)
