"""A tool, as search sees it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    server: str
    name: str
    """As its server declared it."""
    alias: str
    """The legal, unique name that the model uses, such as `mcp__github__create_issue`."""
    description: str
    schema: bytes
    """The input schema, as JSON: parsed schemas take several times the memory."""
    hint: str = ""
    """Extra search words, from the tool's author or the operator."""
    server_description: str = ""

    @property
    def size(self) -> int:
        """Roughly the bytes that the definition adds to a request."""
        return len(self.alias) + len(self.description) + len(self.schema)
