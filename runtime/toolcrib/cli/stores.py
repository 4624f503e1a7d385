"""The arguments that choose where logs are kept. Cheap to import."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolcrib_actors.ports import Store

STORE_VARIABLE = "TOOLCRIB_STORE"
_RETRY_SECONDS = 5


def add_store_arguments(parser: ArgumentParser) -> None:
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--log-dir", metavar="DIR", help="the folder of session logs (default: your state folder)"
    )
    place.add_argument(
        "--store",
        metavar="URL",
        help=f"a PostgreSQL database of session logs; {STORE_VARIABLE} keeps its password off "
        "the command line",
    )


@contextmanager
def open_store(args: Namespace) -> Iterator["Store"]:
    """Either argument wins over the variable."""
    url = args.store or os.environ.get(STORE_VARIABLE)
    if url and not args.log_dir:
        from toolcrib.stores.postgres import PostgresStore

        with PostgresStore(url, retry_seconds=_RETRY_SECONDS) as store:
            yield store
    else:
        from toolcrib.stores.files import FileStore

        yield FileStore(args.log_dir)
