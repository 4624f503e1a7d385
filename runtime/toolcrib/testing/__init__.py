"""A strict, scripted stand-in for the Messages API, for testing agents without a key.

```python
script = [search("weather"), call("mcp__sky__forecast", city="Oslo"), "It will rain."]
with FakeAPI(script) as api:
    options = ClaudeAgentOptions(env=api.env, ...)
    ...
assert not api.rejections
```
"""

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

__all__ = [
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
    "say",
    "search",
    "stream_error",
    "think",
    "truncated",
]
