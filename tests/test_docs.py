"""Every Python example in the manual runs, and every link in it leads somewhere."""

import re
from pathlib import Path

import pytest

import toolcrib
from tests.servers.web import WebServer
from toolcrib.testing import FakeAPI, call, search

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REMOTE = "https://tools.example.com/mcp"


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(code, script):
        monkeypatch.chdir(tmp_path)
        with FakeAPI(script) as api, WebServer() as web:
            for name, value in api.env.items():
                monkeypatch.setenv(name, value)
            exec(
                re.sub(r"https://[\w.]*example\.com[\w/]*", web.url, code), {"__name__": "__main__"}
            )
        assert not api.rejections
        return web.server.calls

    return run


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(examples(page), 1)
    ],
)
def test_an_example_runs(code, run, monkeypatch, request):
    if "DATABASE_URL" in code:
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("conninfo"))
    run(code, lambda _: "Done.")


@pytest.mark.parametrize("page", ["README.md", "docs/porting.md"])
def test_an_agent_sdk_program_streams_from_a_remote_server_under_asyncio(page, run, capsys):
    code = next(code for code in examples(ROOT / page) if REMOTE in code)
    script = [search("add two numbers"), call("mcp__crm__add", a=2, b=3), "Five."]
    assert run(code, script) == ["add"]
    assert capsys.readouterr().out == "Five.\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_name_a_heading(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


def test_everything_exported_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in toolcrib.__all__ if not re.search(rf"\b{name}\b", manual)] == []
