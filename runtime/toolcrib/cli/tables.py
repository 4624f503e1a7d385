"""Tables on stdout. Their cells are text, whoever wrote them."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from toolcrib.cli.screen import console_for
from toolcrib.cli.terminal import one_line, print_wrapped

if TYPE_CHECKING:
    from toolcrib import ServerStatus


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, names: int) -> None:
    """The first `names` columns hold words, and the rest figures."""
    table = Table(box=None, pad_edge=False)
    for position, header in enumerate(headers):
        table.add_column(header, justify="left" if position < names else "right", overflow="fold")
    for row in rows:
        cells = (f"{cell:,}" if isinstance(cell, int) else one_line(str(cell)) for cell in row)
        table.add_row(*map(Text, cells))
    console_for(sys.stdout).print(table)


def print_servers(servers: Sequence["ServerStatus"], *, running: bool = True) -> None:
    rows = [(it.name, it.status if running else "-", len(it.tools), it.tokens) for it in servers]
    print_table(("Server", "State", "Tools", "Tokens"), rows, names=2)
    for server in servers:
        if server.error:
            print_wrapped(f"{server.name}: {server.error}")
