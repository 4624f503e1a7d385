"""`toolcrib warm`: gets ready ahead, for container images and offline hosts."""

from argparse import Namespace

from toolcrib.cli import exits
from toolcrib.cli.catalog import build_index, load_embedder, servers_of
from toolcrib.cli.screen import Screen
from toolcrib.cli.terminal import counted, print_json


def run(args: Namespace) -> int:
    with Screen(verbose=args.verbose) as screen:
        servers = servers_of(args, screen)
        embedder = load_embedder(screen)
        embedded, _ = build_index(servers, embedder, screen).progress
    failed = [server.name for server in servers if server.error]
    if args.json:
        print_json({"model": embedder.encoder.repo, "tools": embedded, "failed_servers": failed})
    else:
        print(f"The embedding model {embedder.encoder.repo} is ready.")
        if servers:
            print(f"Indexed {counted(embedded, 'tool')} of {counted(len(servers), 'server')}.")
    return exits.FAILED if failed else exits.OK
