import base64
import fcntl
import json
import os
import random
import shutil
import subprocess
import sys
from codecs import BOM_UTF8

import jsonschema
import pytest
import trio
import trio.testing

from toolcrib.builtins import CORE_NAMES, core_tools, files, matching, worker
from toolcrib.permissions import Permissions

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


class Workshop:
    def __init__(self, root):
        self.root = root
        permissions = Permissions(
            allowed=[],
            disallowed=["Read(*.key)", "Read(vault/**)"],
            mode=None,
            can_use_tool=None,
            cwd=root,
            named_dirs=[root],
            protected=[root / "logs", root / "servers.json"],
        )
        self.tools = core_tools(root, {"PATH": os.defpath, "GIVEN": "yes"}, permissions)

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    async def _text(self, outcome, name, input):
        jsonschema.Draft202012Validator(json.loads(self.tools[name].entry.schema)).validate(input)
        output = await self.tools[name].run(input)
        assert output.outcome == outcome, output
        return output.content[0]["text"].encode().decode()

    async def ok(self, name, **input):
        return await self._text("ok", name, input)

    async def error(self, name, **input):
        return await self._text("error", name, input)


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "project").mkdir()
    return Workshop(tmp_path / "project")


async def lock_is_released(path):
    """A process that holds a lock gives it up only by ending."""
    with path.open() as file:
        await trio.to_thread.run_sync(fcntl.flock, file, fcntl.LOCK_EX)


def test_the_definitions_are_small_and_always_loaded(shop):
    entries = [tool.entry for tool in shop.tools.values()]
    assert tuple(entry.alias for entry in entries) == CORE_NAMES
    assert all(entry.always_load for entry in entries)
    assert sum(entry.size for entry in entries) < 4000


async def test_bash_runs_in_the_working_directory_with_only_the_given_environment(shop):
    text = await shop.ok("Bash", command='pwd -P; echo "$GIVEN-$HOME" >&2; cat; printf "\\xff"')
    assert text == f"{shop.root.resolve()}\nyes-\n\ufffd"


async def test_bash_says_how_a_command_failed(shop):
    assert await shop.ok("Bash", command="true") == "(no output)"
    assert await shop.error("Bash", command="echo a; exit 3") == "a\n[Exit code 3]"
    assert await shop.error("Bash", command="kill -9 $$") == "[Killed by signal 9]"
    assert "null" in await shop.error("Bash", command="a\0b")
    assert "foreground" in await shop.error("Bash", command="touch a", run_in_background=True)
    shop.root.rmdir()
    assert "No such file" in await shop.error("Bash", command="true")


async def test_bash_keeps_both_ends_of_long_output(shop):
    whole = "".join(f"{n}\n" for n in range(1, 300_001))
    gap = f"\n[{len(whole) - 30_000} bytes left out]\n"
    assert await shop.ok("Bash", command="seq 300000") == whole[:15_000] + gap + whole[-15_000:-1]


@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel"])
async def test_bash_leaves_no_process_however_it_ends(shop, mock_clock, ending):
    lock = shop.put("lock", "")
    os.mkfifo(shop.root / "ready")
    holder = "import fcntl, time; f = open('lock'); fcntl.flock(f, 2); open('ready', 'w').close()"
    command = f'{sys.executable} -c "{holder}; time.sleep(600)" & echo started; '
    if ending == "exit":
        assert await shop.ok("Bash", command=command + "cat ready") == "started"
    else:

        async def run():
            text = await shop.error("Bash", command=command + "wait", timeout=5000)
            assert text.startswith("started\n[Timed out after 5 s")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            await trio.Path(shop.root / "ready").read_bytes()
            await trio.testing.wait_all_tasks_blocked()
            nursery.cancel_scope.cancel() if ending == "cancel" else mock_clock.jump(6)
    await lock_is_released(lock)


async def test_read_pages_through_numbered_lines(shop):
    shop.put("a", BOM_UTF8 + b"one\r\ntwo\x0c\xff\nthree")
    assert await shop.ok("Read", file_path="a") == "1\tone\n2\ttwo\x0c\ufffd\n3\tthree"
    assert (await shop.ok("Read", file_path="a", offset=2, limit=1)).endswith("offset=3.]")
    assert await shop.ok("Read", file_path="a", offset=9) == "[The file ends at line 3.]"
    assert await shop.ok("Read", file_path=str(shop.put("b", ""))) == "[The file is empty.]"


async def test_read_bounds_lines_and_pages(shop):
    shop.put("a", "x" * 3_000_000 + "\n" + ("y" * 2000 + "\r\n") * 100)
    first, second, *rest, note = (await shop.ok("Read", file_path="a")).split("\n")
    assert (first, second) == (f"1\t{'x' * 2000} [line cut]", f"2\t{'y' * 2000}")
    assert (len(rest), note) == (22, "[There is more: continue with offset=25.]")


async def test_read_shows_real_images_only(shop):
    shop.put("a.jpg", PNG)
    shop.put("b.png", "not an image")
    [block] = (await shop.tools["Read"].run({"file_path": "a.jpg"})).content
    assert block["source"]["media_type"] == "image/png"
    assert "left out" in await shop.ok("Read", file_path="b.png")


async def test_file_tools_refuse_what_is_not_a_text_file(shop):
    os.mkfifo(shop.root / "pipe")
    shop.put("wide", "a".encode("utf-16"))
    (shop.root / "loop").symlink_to("loop")
    cases = {"pipe": "regular", "wide": "UTF-16", "gone": "No such", "a\0": "null", "loop": "links"}
    for path, why in cases.items():
        assert why in await shop.error("Read", file_path=path)
        assert why in await shop.error("Edit", file_path=path, old_string="a", new_string="b")
        assert why in await shop.error("Grep", pattern="a", path=path)
    assert "regular" in await shop.error("Read", file_path=os.devnull)
    assert "regular" in await shop.error("Write", file_path="pipe", content="a")
    assert "folder" in await shop.error("Write", file_path=".", content="a")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc", "a\nn\nb\nC", b"a\r\nn\r\nb\nC\r\nd\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nB\nc", b"A\r\nB\nc\r\n"),
        (b"a\nb\r\na\r\n", "a", "x\ny", b"x\ny\nb\r\nx\r\ny\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "c\r\n", b"c\r\nb\r\n"),
        (BOM_UTF8 + b"a\xe9\rb\xff", "b", r"\1é", BOM_UTF8 + b"a\xe9\r\\1\xc3\xa9\xff"),
    ],
)
async def test_edit_changes_only_what_it_is_asked_to(shop, before, old, new, after):
    path = shop.put("a", before)
    await shop.ok("Edit", file_path="a", old_string=old, new_string=new, replace_all=True)
    assert path.read_bytes() == after


async def test_an_edit_reads_back_as_a_plain_replacement(shop):
    draw = random.Random(0)
    for _ in range(150):
        data = "".join(draw.choices(["a", "b", "\n", "\r\n"], k=12))
        text, start = data.replace("\r\n", "\n"), draw.randrange(10)
        old, new = text[start : start + draw.randint(1, 4)], "c" + "\n" * draw.randrange(3)
        path = shop.put("a", data)
        await shop.ok("Edit", file_path="a", old_string=old, new_string=new, replace_all=True)
        assert path.read_text() == text.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("z", "y", "not in the file"),
        ("\ufffd", "y", "not UTF-8"),
        ("a", "y", "3 times"),
        ("aa", "y", "2 times"),
        ("", "y", "empty"),
        ("b", "b", "same"),
        ("b", "\ud800", "surrogates"),
    ],
)
async def test_a_refused_edit_leaves_the_file_alone(shop, old, new, why):
    path = shop.put("a", b"aaab\xff")
    assert why in await shop.error("Edit", file_path="a", old_string=old, new_string=new)
    assert path.read_bytes() == b"aaab\xff"


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (BOM_UTF8 + b"a\r\nb\nc\r\n", "a\nx\nb\nc\n", BOM_UTF8 + b"a\r\nx\r\nb\nc\r\n"),
        (b"a\r\n", "x\ny\n", b"x\r\ny\r\n"),
        (b"a\n", "a\r\n", b"a\r\n"),
        (b"", "a\n", b"a\n"),
    ],
)
async def test_write_keeps_line_ends_and_the_byte_order_mark(shop, before, content, after):
    path = shop.put("a", before)
    await shop.ok("Write", file_path="a", content=content)
    assert path.read_bytes() == after


async def test_write_does_not_save_a_lossy_reading_over_the_original(shop):
    path = shop.put("a", b"caf\xe9")
    assert "Use Edit" in await shop.error("Write", file_path="a", content="caf\ufffd!")
    assert path.read_bytes() == b"caf\xe9"


async def test_changes_keep_modes_and_links(shop):
    await shop.ok("Write", file_path="new/real", content="a")
    real, link = shop.root / "new/real", shop.root / "link"
    assert real.stat().st_mode == shop.put("plain", "").stat().st_mode
    real.chmod(0o750)
    link.symlink_to(real)
    await shop.ok("Write", file_path="link", content="b")
    await shop.ok("Edit", file_path="link", old_string="b", new_string="c")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "c", 0o750)
    real.chmod(0o444)
    assert "read-only" in await shop.error("Write", file_path="link", content="d")


async def test_a_failed_write_leaves_the_old_file_and_no_litter(shop, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = shop.put("a", "old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in await shop.error("Write", file_path="a", content="new")
    assert (path.read_text(), list(shop.root.iterdir())) == ("old", [path])


async def test_sessions_that_edit_one_file_at_once_lose_nothing(shop):
    path = shop.put("a", "".join(f"<{n}>\n" for n in range(30)))

    async def edit(n):
        await Workshop(shop.root).ok("Edit", file_path="a", old_string=f"<{n}>", new_string=f"{n}")

    async with trio.open_nursery() as nursery:
        for n in range(30):
            nursery.start_soon(edit, n)
    assert path.read_text().split() == [str(n) for n in range(30)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "a.py"),
        ("**/*.py", "src/deep/c.py src/b.py a.py"),
        ("src/**/*.{py,ts}", "src/d.ts src/deep/c.py src/b.py"),
        ("*/[!a-c].??", "src/d.ts"),
        ("src/b.py", "src/b.py"),
        ("src/../a*", "a.py"),
        (".github/*", ".github/e.py"),
    ],
)
async def test_glob_lists_matches_newest_first(shop, pattern, expected):
    for age, name in enumerate(["a.py", "src/b.py", "src/deep/c.py", "src/d.ts", ".github/e.py"]):
        os.utime(shop.put(name, ""), (age, age))
    assert (await shop.ok("Glob", pattern=pattern)).split("\n") == expected.split()


async def test_searches_show_nothing_hidden_protected_denied_or_linked(shop):
    private = [".env", ".git/a", "src/.a", "logs/a", "servers.json", "src/a.key", "vault/a", "../a"]
    for index, name in enumerate(private):
        (shop.root / f"link{index}").symlink_to(shop.put(name, "needle"))
    (shop.root / "up").symlink_to("..")
    os.mkfifo(shop.root / "pipe")
    shop.put("src/open", "needle")
    for pattern in ("**", "**/{*,.*}", "{..,up,logs,vault,src}/*", "*/*"):
        assert await shop.ok("Glob", pattern=pattern) == "src/open"
        assert await shop.ok("Grep", pattern="needle", glob=pattern) == "src/open"
    for pattern in (".env", "servers.json", "src/a.key", "link0"):
        assert "No files" in await shop.ok("Glob", pattern=pattern)
    assert ".." in await shop.error("Glob", pattern="*/../../*")


async def test_grep_modes_and_filters(shop):
    shop.put("a.py", "One\r\ntwo\r\none\r\n")
    shop.put("lib/b.rs", "one\n")
    shop.put("c.bin", "one\0")
    assert await shop.ok("Grep", pattern="one$") == "a.py\nlib/b.rs"
    assert await shop.ok("Grep", pattern="one", type="rust") == "lib/b.rs"
    assert await shop.ok("Grep", pattern="one", glob="!*.rs") == "a.py"
    assert await shop.ok("Grep", pattern=r"two\sone") == "No matches."
    one = {"path": "a.py", "output_mode": "content"}
    assert await shop.ok("Grep", pattern="o.o", multiline=True, **one) == "a.py:2:two\na.py:3:one"
    assert await shop.ok("Grep", pattern="[[:upper:]]", **one, **{"-n": False}) == "a.py:One"
    counted = await shop.ok("Grep", pattern="one", output_mode="count", **{"-i": True})
    assert counted == "a.py:2\nlib/b.rs:1"
    assert "more results" in await shop.ok("Grep", pattern="one", head_limit=1)


async def test_grep_prints_what_grep_prints(shop, monkeypatch):
    monkeypatch.setattr(matching, "_BLOCK", 8)
    draw = random.Random(0)
    for _ in range(60):
        shop.put("f", "a\n" + "\n".join(draw.choices(["a", "ab", "b", "c", "c c", ""], k=20)))
        pattern = draw.choice(["a", "^$", "b$", "^[^c]*$", r"c\s+c", "^(a|b)$"])
        before, after = draw.randrange(3), draw.randint(1, 2)
        argv = ["grep", "-EHn", f"-B{before}", f"-A{after}", pattern, "f"]
        expected = subprocess.run(argv, cwd=shop.root, capture_output=True, text=True).stdout
        context = {"-B": before, "-A": after}
        text = await shop.ok("Grep", pattern=pattern, output_mode="content", **context)
        assert text == (expected.removesuffix("\n") or "No matches.")


@pytest.mark.skipif(not shutil.which("git"), reason="compares with git")
async def test_grep_ignores_what_git_ignores(shop):
    shop.put(".gitignore", "# note\n*.log\n!keep.log\n/top\nbuild/\ndocs/**\n!docs/a\n**/x/*.c\n")
    shop.put("src/.gitignore", "!b.log\r\n[ab].tmp\r\n")
    names = "a.log keep.log top build/a docs/a docs/b x/a.c x/y/a.c b.log a.tmp c.tmp z/build"
    for name in names.split():
        shop.put(name, "needle")
        shop.put(f"src/{name}", "needle")
    subprocess.run(["git", "init", "-q"], cwd=shop.root, check=True)
    for folder in (".", "src"):
        argv = ["git", "ls-files", "-o", "--exclude-standard", folder]
        listed = subprocess.check_output(argv, cwd=shop.root, text=True).split()
        found = await shop.ok("Grep", pattern="needle", path=folder)
        assert set(found.split()) == {name for name in listed if "gitignore" not in name}


async def test_search_output_is_bounded_and_says_what_it_left_out(shop):
    for n in range(300):
        shop.put(f"{n}.txt", "a" * 5000)
    os.truncate(shop.put("0.big", "a" * 9000), files.MAX_BYTES + 1)
    listing = await shop.ok("Glob", pattern="*.txt")
    assert listing.count(".txt") == 250 and "more results" in listing
    text = await shop.ok("Grep", pattern="a", output_mode="content", head_limit=0)
    assert len(text) < 31_000
    assert all(note in text for note in ("[line cut]", "more results", "0.big is larger"))


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names must be UTF-8")
async def test_an_odd_file_name_stays_one_line_of_text(shop):
    shop.put(os.fsdecode(b"a\xff\nb"), "x")
    assert await shop.ok("Glob", pattern="*") == "a\ufffd\\nb"


@pytest.mark.parametrize(
    ("pattern", "why"),
    [
        ("(a|aa)+$", "too slow on a"),
        ("((a{999}){999}){999}", "repeats too much"),
        ("(" * 40 + "a" + ")+" * 40, "repeats too much"),
        ("(?R)", "Recursion"),
        ("(?x)(a) {99 999 999}", "flags"),
        ("(", "not a valid"),
        ("(" * 900 + ")" * 900, "not a valid"),
    ],
    ids=lambda value: value[:20],
)
async def test_no_regular_expression_hangs_grep(shop, monkeypatch, pattern, why):
    monkeypatch.setattr(matching, "MATCH_SECONDS", 0.05)
    shop.put("a", "a" * 80 + "b")
    assert why in await shop.error("Grep", pattern=pattern)


async def test_no_glob_hangs_a_search(shop):
    shop.put("a/" * 40 + "a" * 200, "x")
    shop.put(".gitignore", "*a" * 40 + "b")
    assert "No files" in await shop.ok("Glob", pattern="**/" + "*a" * 40 + "b")
    assert "No files" in await shop.ok("Glob", pattern="**/a/" * 20 + "b")
    assert "alternatives" in await shop.error("Glob", pattern="{a,b}" * 40)
    assert await shop.ok("Grep", pattern="y") == "No matches."


async def test_a_search_that_runs_out_of_time_says_so(shop, monkeypatch):
    monkeypatch.setattr(worker, "TIME_LIMIT", 0)
    assert "incomplete" in await shop.ok("Glob", pattern="*")
    assert "Stopped" in await shop.error("Grep", pattern="a")


async def test_a_search_stops_when_cancelled(shop, monkeypatch):
    read = []

    def cancel_on_reading(path):
        read.append(path.name)
        trio.from_thread.run_sync(scope.cancel)
        return b"a"

    shop.put("one", "a")
    shop.put("two", "a")
    monkeypatch.setattr(files, "read_text_bytes", cancel_on_reading)
    with trio.CancelScope() as scope:
        await shop.ok("Grep", pattern="a")
    assert scope.cancelled_caught and read == ["one"]
