"""The HTML page: its figures, and what a browser makes of it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.kit import EMAIL, FORECAST
from tests.runtime.replay.sessions import FIXTURE, fixture, lengthened, record
from toolcrib import events
from toolcrib.replay.charts import Course
from toolcrib.replay.page import page
from toolcrib.replay.steps import steps
from toolcrib.stores.files import read_log
from toolcrib_actors.log.sizes import definition_tokens

MARKUP = "</style></title><img src=x onerror=alert(1)><script>alert(1)</script>'>"

# The page allows no script, so this one looks in from a frame around it.
PROBE = """<body><script>
const facts = {};
async function look(name, width) {
  const frame = Object.assign(document.createElement("iframe"), {src: name + ".html", width});
  await new Promise(done => { frame.onload = done; document.body.append(frame); });
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const shown = query => all(query).filter(it => it.checkVisibility()).length;
  const seen = facts[name + " " + width] = {
    rows: shown(".timeline > li"),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    intruders: all("script, img").length,
    text: page.querySelector(".prompted .what").textContent,
    lines: all("polyline").map(it => it.getBoundingClientRect().width > 200),
    bars: shown("rect.stay"),
    deadLinks: all("a").filter(it => !page.getElementById(it.getAttribute("href").slice(1))).length,
    colours: ["light", "dark"].map(scheme => {
      page.documentElement.style.colorScheme = scheme;
      return frame.contentWindow.getComputedStyle(page.body).backgroundColor;
    }),
  };
  const search = page.querySelector(".searched details");
  seen.opens = [search.open];
  search.querySelector("summary").click();
  seen.opens.push(search.open, search.querySelector(".ranking").textContent);
  page.getElementById("trouble").click();
  seen.problems = shown(".timeline > li");
  page.body.append(Object.assign(page.createElement("script"), {text: "document.title = 'ran'"}));
  seen.scriptRan = page.title == "ran";
}
(async () => {
  for (const view of [["plain", 1200], ["plain", 360], ["markup", 360], ["long", 1200]])
    await look(...view);
  document.body.replaceChildren(JSON.stringify(facts));
})();
</script>"""


def course_of(log):
    course = Course()
    for step in steps(log):
        course.add(step)
    return course


def test_the_estimate_adds_the_tools_that_were_left_out():
    loaded = next(it for it in fixture() if isinstance(it, events.ToolsLoaded))
    first, second, *_ = course_of(fixture()).points
    assert (first.sent, first.everything) == (597, 597 + 255)
    assert second.everything == 789 + 255 - definition_tokens(loaded.tools)


async def test_upfront_mode_leaves_nothing_out():
    [point] = course_of(await record(["Hi."], env={"ENABLE_TOOL_SEARCH": "false"})).points
    assert point.sent == point.everything


def test_a_bar_runs_from_load_to_unload():
    stays = course_of(fixture()).stays
    assert [(it.start, it.end, it.calls) for it in stays[FORECAST]] == [(1.5, 7.5, [(2, 12)])]
    assert [(it.start, it.end, it.calls) for it in stays[EMAIL]] == [(4.5, 7.5, [])]


def test_every_beginning_of_a_log_makes_a_page():
    log = fixture()
    assert all(f'id="e{end}"' in page(log[:end]) for end in range(1, len(log)))


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not browser:
        give_up = pytest.fail if os.environ.get("TOOLCRIB_REQUIRE_ALL") == "1" else pytest.skip
        give_up("Chromium is not on the PATH.")
    folder = tmp_path_factory.mktemp("pages")
    # In tool names, servers, queries, results and the session's id, all at once.
    marked = re.sub("shop|forecast|Tromsø|fixture", MARKUP, FIXTURE.read_text(encoding="utf-8"))
    (folder / "markup.jsonl").write_text(marked, encoding="utf-8")
    logs = {"plain": fixture(), "markup": list(read_log(folder / "markup.jsonl"))}
    for name, log in (logs | {"long": list(lengthened(5000))}).items():
        (folder / f"{name}.html").write_text(page(log), encoding="utf-8")
    (folder / "probe.html").write_text(PROBE)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(f"--user-data-dir={folder / 'profile'}", "--allow-file-access-from-files"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *("--virtual-time-budget=60000", "--dump-dom"),
    ]
    command = [browser, *flags, (folder / "probe.html").as_uri()]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    dom = subprocess.run(command, capture_output=True, text=True, check=True, env=env).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))


def test_the_page_works_in_a_browser(seen):
    """One test, so that one worker starts one browser."""
    for view, facts in seen.items():
        assert not facts["overflows"] and not facts["deadLinks"], view
        assert not facts["intruders"] and not facts["scriptRan"], view
        assert facts["lines"] == [True, True], view
        assert facts["colours"] == ["rgb(246, 247, 249)", "rgb(16, 19, 24)"], view
    plain = seen["plain 360"]
    assert (plain["rows"], plain["problems"], plain["bars"]) == (43, 3, 3)
    assert plain["opens"] == [False, True, f"13.453{FORECAST}called"]
    assert MARKUP in seen["markup 360"]["text"]
    assert seen["long 1200"]["rows"] == 5000
