"""`toolcrib tools`: servers, tools, their cost, and how to make them easier to find."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from toolcrib import ServerStatus
from toolcrib.cli import exits
from toolcrib.cli.catalog import servers_of
from toolcrib.cli.screen import Screen
from toolcrib.cli.tables import print_servers, print_table
from toolcrib.cli.terminal import counted, print_json, print_wrapped
from toolcrib_actors.log.sizes import tokens
from toolcrib_search.advice import Advice, advise

_SHOWN = 10


def run(args: Namespace) -> int:
    with Screen(verbose=args.verbose) as screen:
        servers = servers_of(args, screen)
    advice = advise([tool for server in servers for tool in server.tools])
    running = args.catalog is None
    if args.json:
        print_json(_as_json(servers, advice, running=running))
    else:
        print_servers(servers, running=running)
        _show_tools(servers, everything=args.all)
        _show_advice(advice, everything=args.all)
    return exits.FAILED if any(server.error for server in servers) else exits.OK


def _as_json(
    servers: Sequence[ServerStatus], advice: Sequence[Advice], *, running: bool
) -> dict[str, Any]:
    return {
        "servers": [
            {
                "name": server.name,
                "status": server.status if running else None,
                "error": server.error or None,
                "tokens": server.tokens,
                "tools": [
                    {
                        "name": tool.name,
                        "alias": tool.alias,
                        "description": tool.description,
                        "tokens": tokens(tool.size),
                    }
                    for tool in server.tools
                ],
                "set_aside": list(map(asdict, server.set_aside)),
            }
            for server in servers
        ],
        "advice": [
            {"alias": item.tool.alias, "kind": item.kind, "message": item.message}
            for item in advice
        ],
    }


def _show_tools(servers: Sequence[ServerStatus], *, everything: bool) -> None:
    tools = [tool for server in servers for tool in server.tools]
    if not tools:
        return
    cost = sum(server.tokens for server in servers)
    print(f"\nLoading all {counted(len(tools), 'tool')} would take about {cost:,} tokens.\n")
    header = "Tool"
    if not everything and len(tools) > 3 * _SHOWN:
        header = "Largest tools (--all lists every one)"
        tools = sorted(tools, key=lambda tool: -tool.size)[:_SHOWN]
    if tools:
        print_table((header, "Tokens"), [(it.alias, tokens(it.size)) for it in tools], names=1)
    if set_aside := [(server, item) for server in servers for item in server.set_aside]:
        print("\nSet aside")
        for server, item in set_aside:
            print_wrapped(f"{server.name}/{item.name}: {item.reason}", indent=2)


def _show_advice(advice: Sequence[Advice], *, everything: bool) -> None:
    for kind, count in Counter(item.kind for item in advice).items():
        shown = [item for item in advice if item.kind == kind][
            : None if everything else _SHOWN // 2
        ]
        print(f"\n{kind.capitalize()}: {counted(count, 'tool')}")
        for item in shown:
            print(f"  {item.tool.alias}")
            print_wrapped(item.message, indent=4)
        if count > len(shown):
            print(f"  and {count - len(shown):,} more, which --all shows")
