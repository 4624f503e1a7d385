"""A stdio MCP server on the standard library alone: it starts at once and misbehaves on demand."""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--catalog", help="serve the tools of this JSONL file")
parser.add_argument("--server", help="only those whose 'server' is this")
parser.add_argument("--limit", type=int, help="only the first so many")
parser.add_argument("--generate", type=int, default=0, help="serve so many made-up tools")
parser.add_argument("--controls", action="store_true", help="add the control tools to the above")
parser.add_argument("--page-size", type=int)
parser.add_argument("--instructions", default="")
parser.add_argument("--journal", help="append this process's id and each message to this file")
parser.add_argument("--wait-for", help="say nothing until this file exists")
parser.add_argument(
    "--fault",
    action="append",
    default=[],
    choices=[
        *("crash", "silent", "banner", "flood", "exit-on-probe", "stubborn"),
        *("repeat-cursor", "hang-on-list", "odd-tools"),
    ],
)

CONTROLS = {
    "echo": "Repeat the text.",
    "reply": "Answer with `result` exactly as given.",
    "refuse": "Answer with a JSON-RPC error.",
    "big": "Answer with `size` characters.",
    "environment": "Show the environment and working directory.",
    "pid": "Show the process id.",
    "add_tool": "Add or replace the tool `name`, and announce it.",
    "remove_tool": "Remove the tool `name`, and announce it.",
    "spawn": "Start a grandchild that holds stdout open, and show its process id.",
    "hang": "Never answer this call.",
    "freeze": "Stop reading and answering altogether.",
    "die": "Write `text` to stderr and exit without an answer.",
    "die_later": "Answer, then exit.",
}
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
RESOURCE = {"uri": "memo://greeting", "name": "greeting", "mimeType": "text/plain"}


def definition(name, description):
    return {"name": name, "description": description, "inputSchema": SCHEMA}


def initial_tools(options):
    tools = [definition(f"tool_{n}", f"Handles topic{n}.") for n in range(options.generate)]
    if options.catalog:
        with Path(options.catalog).open(encoding="utf-8") as file:
            for row in map(json.loads, filter(str.strip, file)):
                row.pop("serverDescription", None)
                if options.server in (row.pop("server", None), None):
                    tools.append(row)
    tools = tools[: options.limit]
    if options.controls or not (options.catalog or options.generate):
        tools += [definition(*control) for control in CONTROLS.items()]
    if "odd-tools" in options.fault:
        tools += [{"name": "no_schema"}, {"description": "No name."}, "not a tool"]
    return tools


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


class RefusalError(Exception):
    pass


class Server:
    def __init__(self, options):
        self.options, self.faults = options, options.fault
        self.tools = initial_tools(options)

    def handle(self, method, params):
        """The result, or None for no answer."""
        match method:
            case "server/discover" if "exit-on-probe" in self.faults:
                sys.exit("unknown method")
            case "initialize":
                return {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {"listChanged": True}, "resources": {}},
                    "serverInfo": {"name": "raw", "version": "1"},
                    "instructions": self.options.instructions,
                }
            case "tools/list":
                return None if "hang-on-list" in self.faults else self.page(params.get("cursor"))
            case "tools/call":
                return self.call(params["name"], params.get("arguments") or {})
            case "resources/list":
                return {"resources": [RESOURCE]}
            case "resources/read" if params["uri"] == RESOURCE["uri"]:
                return {"contents": [{**RESOURCE, "text": "Hello."}]}
        raise RefusalError(-32601, f"Nothing found for {method}")

    def page(self, cursor):
        if "repeat-cursor" in self.faults:
            return {"tools": self.tools, "nextCursor": "again"}
        start = int(cursor or 0)
        end = start + (self.options.page_size or len(self.tools))
        more = {"nextCursor": str(end)} if end < len(self.tools) else {}
        return {"tools": self.tools[start:end], **more}

    def call(self, name, arguments):
        match name:
            case "echo":
                return text(arguments.get("text", ""))
            case "reply":
                return arguments["result"]
            case "refuse":
                raise RefusalError(-32602, arguments.get("text", "Refused"))
            case "big":
                return text("x" * arguments["size"])
            case "environment":
                return text(json.dumps({"env": dict(os.environ), "cwd": str(Path.cwd())}))
            case "pid":
                return text(os.getpid())
            case "add_tool" | "remove_tool":
                target = arguments["name"]
                self.tools = [tool for tool in self.tools if tool["name"] != target]
                if name == "add_tool":
                    self.tools.append(definition(target, f"The {target} tool.") | arguments)
                send(method="notifications/tools/list_changed")
                return text("done")
            case "spawn":
                return text(subprocess.Popen(["sleep", "600"]).pid)
            case "hang":
                return None
            case "freeze":
                threading.Event().wait()
            case "die":
                print(arguments.get("text", "dying"), file=sys.stderr, flush=True)
                os._exit(3)
            case "die_later":
                threading.Timer(0.05, os._exit, [3]).start()
                return text("goodbye")
        return text(f"{name} ran with {json.dumps(arguments)}")

    def note(self, entry):
        if self.options.journal:
            with Path(self.options.journal).open("a") as journal:
                journal.write(json.dumps(entry) + "\n")

    def run(self):
        self.note({"pid": os.getpid()})
        if "stubborn" in self.faults:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if "crash" in self.faults:
            sys.exit(f"fatal: can't log in with {os.environ.get('API_TOKEN')}")
        if "silent" in self.faults:
            print("waiting for a licence server", file=sys.stderr, flush=True)
            threading.Event().wait()
        while self.options.wait_for and not Path(self.options.wait_for).exists():
            time.sleep(0.01)
        for line in sys.stdin:
            self.receive(json.loads(line))
        self.note({"closed": True})
        if "stubborn" in self.faults:
            threading.Event().wait()

    def receive(self, message):
        self.note(message)
        if "banner" in self.faults:
            sys.stdout.write('Welcome!\n{"level": "info"}\n{broken\n[1]\nno newline... ')
        if "flood" in self.faults:
            sys.stderr.write("noise noise noise\n" * 20_000)
        if "id" in message and "method" in message:
            try:
                result = self.handle(message["method"], message.get("params") or {})
            except RefusalError as error:
                send(id=message["id"], error={"code": error.args[0], "message": error.args[1]})
            else:
                if result is not None:
                    send(id=message["id"], result=result)


if __name__ == "__main__":
    Server(parser.parse_args()).run()
