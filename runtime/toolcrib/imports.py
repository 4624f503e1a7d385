"""Imports that take seconds, kept off the event loop."""

import gc
import importlib
import threading
from types import ModuleType

import trio

# The SDKs share dependencies, and two threads importing those can see them half made.
_one_at_a_time = threading.Lock()
_loaded: dict[str, ModuleType] = {}


def _import(name: str) -> None:
    with _one_at_a_time:
        # What an import makes stays alive, so collecting meanwhile only stalls every thread.
        collecting = gc.isenabled()
        gc.disable()
        try:
            _loaded[name] = importlib.import_module(name)
        finally:
            if collecting:
                gc.enable()


async def load(name: str) -> ModuleType:
    if name not in _loaded:
        await trio.to_thread.run_sync(_import, name)
    return _loaded[name]
