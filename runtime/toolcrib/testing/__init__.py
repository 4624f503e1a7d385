"""A strict, scripted stand-in for the Messages API, for testing agents without a key.

```python
script: Script = [search("weather"), call("mcp__sky__forecast", city="Oslo"), "It will rain."]
with FakeAPI(script) as api:
    options = ClaudeAgentOptions(env=api.env, ...)
    ...
assert not api.rejections
```
"""

from typing import TYPE_CHECKING

from toolcrib.testing.api import FakeAPI, Record
from toolcrib.testing.script import (
    Script,
    Step,
    Turn,
    call,
    cut_off,
    dropped,
    hang,
    http_error,
    say,
    search,
    stream_error,
    think,
    truncated,
)

if TYPE_CHECKING:
    from toolcrib.testing.replaying import Divergence, replay
else:

    def __getattr__(name: str) -> object:
        """Replay needs the whole runtime, and the fake alone doesn't."""
        if name not in ("Divergence", "replay"):
            raise AttributeError(f"module 'toolcrib.testing' has no attribute {name!r}")
        from toolcrib.testing import replaying

        return getattr(replaying, name)


__all__ = [
    "Divergence",
    "FakeAPI",
    "Record",
    "Script",
    "Step",
    "Turn",
    "call",
    "cut_off",
    "dropped",
    "hang",
    "http_error",
    "replay",
    "say",
    "search",
    "stream_error",
    "think",
    "truncated",
]
