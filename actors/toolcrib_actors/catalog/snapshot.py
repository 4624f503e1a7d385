"""The catalog at one moment. Snapshots share whatever hasn't changed between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from toolcrib_actors.channels import Address
from toolcrib_actors.log.events import Status
from toolcrib_actors.messages import ServerSpec, ToConnection
from toolcrib_actors.tools.entry import Listing


@dataclass(frozen=True, eq=False)
class Server:
    spec: ServerSpec
    address: Address[ToConnection]
    expected_since: float | None
    """When it was started, on Trio's clock. None if it joined a runtime already at work."""
    status: Status = "pending"
    listing: Listing = field(default_factory=Listing)
    error: str = ""


@dataclass(frozen=True, eq=False)
class Snapshot:
    version: int
    servers: Mapping[str, Server]
    """By prefix, in order of prefix."""
    starting: tuple[Server, ...]
