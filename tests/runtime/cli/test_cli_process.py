"""What only a real process shows. Each costs seconds, so there are few."""

import os
import pty
import select
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import platformdirs
import pytest

from toolcrib.testing import call, hang, search

AGENT = [sys.executable, Path(__file__).parents[3] / "scripts" / "agent.py", "--words-only"]
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOOLCRIB_STORE", raising=False)


def results_in(body):
    blocks = body["messages"][-1]["content"]
    return [it["content"][0]["text"] for it in blocks if it["type"] == "tool_result"]


def test_the_agent_script_works_through_servers_that_we_did_not_write(model, config, tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "workbench"], check=True)
    servers = config(
        time={"command": sys.executable, "args": ["-m", "mcp_server_time"]},
        git={"command": sys.executable, "args": ["-m", "mcp_server_git"]},
    )
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    api = model(
        [search("convert time between timezones"), search("working tree status")],
        [
            call("mcp__time__convert_time", time="12:00", **zones),
            call("mcp__git__git_status", repo_path=str(tmp_path)),
        ],
        lambda body: "\n".join(results_in(body)),
    )
    flags = ["--mcp-config", servers, "--allowed-tools", "mcp__time__*,mcp__git__*"]
    ran = subprocess.run([*AGENT, *flags, "Go."], text=True, **PIPES)
    assert (ran.returncode, ran.stderr, api.rejections) == (0, "", [])
    assert "T21:00:00+09:00" in ran.stdout and "On branch workbench" in ran.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_and_leaves_no_child(model, config, number):
    servers = []

    def strike(body):
        servers.extend(map(int, results_in(body)))
        agent.send_signal(number)
        return hang()

    model(search("select:pid"), call("mcp__raw__pid"), strike)
    flags = ["--mcp-config", config(), "--allowed-tools", "mcp__raw__*"]
    with subprocess.Popen([*AGENT, *flags, "Go."], text=True, **PIPES) as agent:
        out, err = agent.communicate()
    assert (agent.returncode, out) == (128 + number, "") and "Traceback" not in err
    with pytest.raises(ProcessLookupError):
        os.kill(servers[0], 0)


def test_a_reader_that_leaves_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "toolcrib", "sessions", "--json"]
    ran = subprocess.run(command, **PIPES | {"stdout": writer})
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


def test_a_download_that_fails_is_one_line_however_often_it_was_tried(monkeypatch):
    statuses = [503, 503, 404]

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(statuses.pop(0))

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_HUB_VERBOSITY"):
            monkeypatch.delenv(name, raising=False)
        try:
            ran = subprocess.run([sys.executable, "-m", "toolcrib", "warm"], text=True, **PIPES)
        finally:
            hub.shutdown()
    [line] = ran.stderr.splitlines()
    assert (ran.returncode, statuses) == (1, []) and "can't be loaded" in line


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "toolcrib", "run", "--help"]
    ran = subprocess.run(command, text=True, check=True, **PIPES)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"anthropic", "mcp", "numpy", "prompt_toolkit", "rich", "trio"}


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.unread, self.shown = descriptor, b"", b""

    def expect(self, text, then=""):
        while text.encode() not in self.unread:
            assert select.select([self.descriptor], [], [], 60)[0], self.shown
            data = os.read(self.descriptor, 65536)
            self.unread, self.shown = self.unread + data, self.shown + data
        self.unread = self.unread.partition(text.encode())[2]
        os.write(self.descriptor, then.encode())


def test_a_chat_asks_for_approval_and_survives_ctrl_c(model, config, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    echo = call("mcp__raw__echo", text="hi")
    api = model(
        *(search("select:echo"), echo, echo, [echo, echo], echo, "All \x1b]0;done"),
        *(hang("Once upon a time"), "Still here."),
    )
    ours, theirs = pty.openpty()
    terminal, ready = Terminal(ours), "\x1b[?2004h"  # a prompt turns bracketed paste on
    ends = dict.fromkeys(PIPES, theirs)
    chat = subprocess.Popen([*AGENT, "--mcp-config", config()], **ends)
    os.close(theirs)
    try:
        terminal.expect(ready, then="Echo.\r")
        for answer in "nya":
            terminal.expect('text: "hi"')
            terminal.expect(ready, then=f"{answer}\r")
        terminal.expect(r"All \x1b]0;done")
        terminal.expect(ready, then="Tell a story.\r")
        terminal.expect("Once upon")
        chat.send_signal(signal.SIGINT)
        terminal.expect("interrupted")
        for typed, shown in [
            ("Hello?", "Still here."),
            ("/tools", "Loaded: raw/echo"),
            ("/servers", "connected"),
            ("/context", "1 tool loaded"),
            ("/compact", "unload"),
            ("\x04", "--resume"),
        ]:
            terminal.expect(ready, then=f"{typed}\r")
            terminal.expect(shown)
        assert chat.wait() == 0
    finally:
        chat.kill()
        os.close(ours)
    bodies = [it.body for it in api.requests if it.body]
    turns = list(map(results_in, bodies[2:6]))
    assert "declined" in turns[0][0] and turns[1:] == [["hi"], ["hi", "hi"], ["hi"]]
    history = platformdirs.user_state_path("toolcrib") / "history"
    assert "Tell a story." in history.read_text() and history.stat().st_mode & 0o777 == 0o600
