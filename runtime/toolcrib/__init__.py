"""Give Claude thousands of MCP tools without filling its context."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolcrib.api.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Imports on first use, so that `toolcrib --help` and `replay` start at once."""
        import importlib.util

        if not importlib.util.find_spec(f"toolcrib.{name}"):
            public = importlib.import_module("toolcrib.api.public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'toolcrib' has no attribute {name!r}")
