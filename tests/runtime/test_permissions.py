import random
import subprocess
import weakref
from pathlib import Path

import pytest
import trio

from toolcrib.builtins import entries
from toolcrib.permissions import (
    PermissionResultAllow,
    PermissionResultDeny,
    PermissionRuleValue,
    Permissions,
    PermissionUpdate,
)
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.ports import Allow, Deny
from toolcrib_actors.tools.entry import BUILT_IN, Entry
from toolcrib_actors.tools.names import server_prefix, tool_alias

MODES = ["default", "acceptEdits", "plan", "bypassPermissions", "dontAsk"]


def mcp(server, name, others=(), **fields):
    alias = tool_alias(server_prefix(server, others), name)
    return Entry(server=server, name=name, alias=alias, description="", schema=b"{}", **fields)


def built_in(name):
    return Entry(server=BUILT_IN, name=name, alias=name, description="", schema=b"{}")


def answering(answer):
    async def can_use_tool(name, input, context):
        return answer

    return can_use_tool


def verdict(permissions, tool, **input):
    return {Allow: "allow", Deny: "deny", type(None): "ask"}[type(permissions.decide(tool, input))]


def on_file(permissions, name, path):
    if name in ("Glob", "Grep"):
        return verdict(permissions, built_in(name), pattern="*", path=str(path))
    return verdict(permissions, built_in(name), file_path=str(path))


@pytest.fixture
def project(tmp_path):
    root = tmp_path / ".above" / "project"
    for folder in ("src", "logs", "secrets", ".git", "../outside", "../project-2"):
        (root / folder).mkdir(parents=True)
    (root / "out").symlink_to("../outside")
    (root / "loop").symlink_to("loop")
    (root / "innocent").symlink_to(".env")
    (root / "shortcut").symlink_to("secrets")
    return root


@pytest.fixture
def policy(project):
    def build(allowed=(), disallowed=(), mode=None, **overrides):
        options = {
            "can_use_tool": answering(PermissionResultAllow()),
            "cwd": project,
            "named_dirs": [project],
            "protected": [project / "logs", project / "servers.json"],
        }
        return Permissions(allowed=allowed, disallowed=disallowed, mode=mode, **options | overrides)

    return build


@pytest.mark.parametrize(
    ("rule", "tool", "covered"),
    [
        ("mcp__git__log", mcp("git", "log"), True),
        ("mcp__git__log", mcp("git", "log_all"), False),
        ("mcp__git", mcp("git", "log"), True),
        ("mcp__git__*", mcp("git", "a__b"), True),
        ("mcp__git__get_*", mcp("git", "get_log"), True),
        ("mcp__git__get_*", mcp("git", "set_log"), False),
        *[
            (rule, mcp(server, "log"), False)
            for rule in ("mcp__git", "mcp__git__*")
            for server in ("github", "git__x", "git_", "git.")
        ],
        ("mcp__git__x__*", mcp("git__x", "log"), True),
        ("mcp__my_db__a_b", mcp("my.db", "a/b"), True),
        ("mcp__my db__a/b", mcp("my db", "a/b"), True),
        ("mcp__my.db", mcp("my.db", "x"), True),
        ("mcp__my.db", mcp("myxdb", "x"), False),
        (f"mcp__{'s' * 50}__{'t' * 50}", mcp("s" * 50, "t" * 50), True),
        (mcp("s" * 50, "t" * 50).alias, mcp("s" * 50, "t" * 50), True),
        (server_prefix("s" * 50, ()) + "*", mcp("s" * 50, "t"), True),
        ("Bash", mcp("git", "Bash"), False),
    ],
)
def test_a_name_covers_exactly_its_tools(policy, rule, tool, covered):
    assert verdict(policy([rule]), tool) == ("allow" if covered else "ask")
    assert verdict(policy([], [rule]), tool) == ("deny" if covered else "ask")
    assert policy([], [rule]).visibility.shows(tool) is not covered
    assert policy([rule]).unmatched([tool]) == ([] if covered else [rule])


def test_approving_a_tool_does_not_approve_a_server_of_that_name(policy):
    assert verdict(policy(["mcp__git__log"]), mcp("git__log", "erase")) == "ask"
    assert verdict(policy([], ["mcp__git__log"]), mcp("git__log", "erase")) == "deny"


def test_deny_wildcards_reach_across_servers(policy):
    tools = [mcp("a", "delete_x"), mcp("b", "list"), entries.BASH]
    for rule, shown in {"*": [], "mcp__*": tools[2:], "mcp__*__delete*": tools[1:]}.items():
        assert list(filter(policy([], [rule]).visibility.shows, tools)) == shown


def test_equal_denials_give_one_visibility(policy):
    first = policy(["Read"], ["mcp__a", "Edit", "Bash(rm *)"]).visibility
    assert weakref.WeakKeyDictionary({first: 1})[policy([], ["Edit", "mcp__a"]).visibility] == 1
    assert first != policy([], ["Edit"]).visibility
    assert first.shows(entries.BASH)


def test_search_can_be_denied(policy):
    assert policy([], ["ToolSearch"]).denies_search
    assert not policy([], ["mcp__*"]).denies_search


def test_rules_that_match_nothing_are_reported(policy):
    tools = [entries.BASH, entries.GREP, mcp("git", "log")]
    permissions = policy(["Bash(ls)", "mcp__gti__*", "ToolSearch"], ["bash", "Read(a)", "Edit(a)"])
    assert permissions.unmatched(tools) == ["mcp__gti__*", "bash", "Edit(a)"]


@pytest.mark.parametrize(
    ("rule", "remedy"),
    [
        ("*", "bypassPermissions"),
        ("mcp__*", "mcp__server__"),
        ("mcp__git*", "mcp__server__"),
        ("", "one rule"),
        (None, "one rule"),
        ("Read, Edit", "one rule"),
        ("Bash(ls", "one rule"),
        ("Bash(ls),Bash(pwd)", "several rules"),
        ("Bash()", "empty"),
        ("bash(ls)", "only Bash"),
        ("mcp__git__log(x)", "Remove them"),
        ("Bash(ls * | wc)", "whole command"),
        ("Read(a/../b)", "start of a path"),
        ("Read([z-a])", "backwards"),
        ("Read(!a)", "deny rules"),
    ],
)
def test_a_rule_that_cannot_work_is_an_error(policy, rule, remedy):
    with pytest.raises(ConfigError, match=remedy):
        policy([rule])


def test_bad_options_are_errors(policy):
    with pytest.raises(ConfigError, match="must be a list"):
        policy([], "Bash")
    with pytest.raises(ConfigError, match="acceptEdits"):
        policy(mode="auto")
    with pytest.raises(ConfigError, match="acceptEdits"):
        policy().set_mode("auto")


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("default", "allow ask ask allow ask ask"),
        ("acceptEdits", "allow allow ask allow ask ask"),
        ("plan", "allow deny ask ask ask ask"),
        ("bypassPermissions", "allow allow allow allow allow ask"),
        ("dontAsk", "allow deny deny allow deny deny"),
    ],
)
def test_modes(policy, mode, expected):
    permissions = policy(["mcp__a"])
    permissions.set_mode(mode)
    assert [
        on_file(permissions, "Read", "a"),
        on_file(permissions, "Write", "a"),
        verdict(permissions, entries.BASH, command="ls"),
        verdict(permissions, mcp("a", "approved")),
        verdict(permissions, mcp("b", "other")),
        verdict(permissions, mcp("a", "pay", needs_user=True)),
    ] == expected.split()


@pytest.mark.parametrize("mode", MODES)
async def test_deny_wins_in_every_mode(policy, mode):
    permissions = policy(["Bash", "Read", "mcp__a"], ["Bash(rm *)", "Read(x)", "mcp__a__b"], mode)
    calls = [(entries.BASH, {"command": "rm x"}), (entries.READ, {"file_path": "x"})]
    for tool, input in [*calls, (mcp("a", "b"), {})]:
        assert "deny rule" in permissions.decide(tool, input).message
        assert "deny rule" in (await permissions.ask(tool, input, "id")).message


def test_with_nobody_to_ask_the_model_learns_why(policy):
    permissions = policy(["Bash(git log *)"], can_use_tool=None)
    assert "Bash(git log *)" in permissions.decide(entries.BASH, {"command": "ls"}).message
    assert "tell the user" in permissions.decide(mcp("a", "b"), {}).message


@pytest.mark.parametrize("rule", ["mcp__a.b", "mcp__a_b__*", "mcp__a*", "mcp__*"])
def test_a_denied_server_has_no_readable_resources(policy, rule):
    permissions = policy([], [rule], "bypassPermissions")
    for tool in map(built_in, ("ListMcpResourcesTool", "ReadMcpResourceTool")):
        assert verdict(permissions, tool, server="a.b") == "deny"
        assert verdict(permissions, tool) == "deny"
        assert verdict(policy([], ["mcp__a.b__x*", "mcp__a"]), tool, server="a.b") == "ask"


def test_a_server_denied_by_its_hashed_prefix_has_no_readable_resources(policy):
    permissions = policy([], [server_prefix("a_b", ["a.b"]) + "*"])
    assert verdict(permissions, built_in("ReadMcpResourceTool"), server="a_b") == "deny"


@pytest.mark.parametrize("rule", ["Bash(git log *)", "Bash(git log:*)"])
def test_a_command_pattern_approves_one_simple_command(policy, rule):
    simple = ["", " -5", "  --grep='a; b | c'", ' --format="%h > %s"', r" a\;b", " HEAD@{1} *.py"]
    others = [
        *("x", "; id", " && id", " || id", " | sh", " & id", "\nid", " \\\n; id", " 'open"),
        *(" $(id)", " `id`", ' "$(id)"', " 'a[$''(id)]'", " $HOME", " <(id)", " $'\\''; id #'"),
        *(" > f", " 2>&1", " < f", " <<< a", " #'\nid\n#'", r" \'; id \'", r' "\\"; id "'),
    ]
    permissions = policy([rule])
    for tail in simple + others:
        expected = "allow" if tail in simple else "ask"
        assert verdict(permissions, entries.BASH, command=f"git log{tail}") == expected, tail
    for command in ("PAGER=id git log", "'git log' x", "sudo git log"):
        assert verdict(permissions, entries.BASH, command=command) == "ask"


def test_what_is_approved_runs_as_one_command_in_bash(policy, tmp_path):
    pieces = [*"'\"\\ \n;&|#$(){}<>`!", "mark", " mark ", "''", "\\\n"]
    draw = random.Random(0)
    permissions = policy(["Bash(true *)"])
    commands = {"true " + "".join(draw.choices(pieces, k=draw.randint(1, 7))) for _ in range(20000)}
    approved = [c for c in commands if verdict(permissions, entries.BASH, command=c) == "allow"]
    script = 'mark() { echo ran >&3; }; exec 3>&1; for c; do eval "$c" || echo "failed: $c"; done'
    argv = ["bash", "-c", script, "-", *approved]
    (folder := tmp_path / "empty").mkdir()
    result = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert len(approved) > 200
    assert (result.stdout, result.stderr, list(folder.iterdir())) == ("", "", [])


def test_a_command_written_out_in_full_is_approved_as_it_stands(policy):
    permissions = policy(["Bash(make && make test)"])
    assert verdict(permissions, entries.BASH, command="make && make test") == "allow"
    assert verdict(permissions, entries.BASH, command="make && make test; id") == "ask"


def test_a_denied_command_is_found_wherever_it_stands(policy):
    permissions = policy(["Bash"], ["Bash(rm *)", "Bash(git push:*)", "Bash(curl * | sh)"])
    denied = [
        *("rm", "ls; rm x", "ls&&rm x", "ls\nrm x", "ls | xargs rm", "(rm x)", "echo `rm x`"),
        *('echo "$(rm x)"', "sudo /bin/rm x", r"\rm x", "r''m x", "r\\\nm x", "rm${IFS}x"),
        *("sh -c 'rm x'", "{rm,x}", "A=1 git -C . push", "git 2>&1 push", "curl a|sh"),
    ]
    for command in [*denied, "rmdir x", "ls form", "git status; echo push", "curl a"]:
        expected = "deny" if command in denied else "allow"
        assert verdict(permissions, entries.BASH, command=command) == expected, command


@pytest.mark.parametrize(
    "pattern", ["git*main", "* push *", "git push*", "*/main", "git * origin *"]
)
def test_a_pattern_denies_at_least_what_it_would_approve(policy, pattern):
    command, rules = "git push origin a/main", [f"Bash({pattern})"]
    assert verdict(policy(rules), entries.BASH, command=command) == "allow"
    assert verdict(policy([], rules), entries.BASH, command=f"ls; {command} &") == "deny"


@pytest.mark.parametrize("tool", ["Read", "Glob", "Grep", "Edit", "Write"])
def test_only_visible_paths_in_named_folders_are_approved_unasked(policy, project, tool):
    permissions = policy(mode="acceptEdits")
    for path in ("src/new/a.py", project / "src", "src/../a", "out/../project/a", "logs2"):
        assert on_file(permissions, tool, path) == "allow", path
    for path in (
        *("..", "../project-2/a", "/", "~/a", "out/a", "out/../a", ".env", ".git/config"),
        *("src/.a/b", "innocent", "logs/a.jsonl", "LOGS/a", "servers.json"),
    ):
        assert on_file(permissions, tool, path) == "ask", path
    for path in ("a\0b", "a/" * 3000, "loop/../out/a"):
        assert on_file(permissions, tool, path) != "allow"
    assert on_file(policy(mode="acceptEdits", named_dirs=[]), tool, "a") == "ask"


@pytest.mark.parametrize("pattern", ["../*", "/etc/*", "out/*", ".git/**", "logs/*", "~/*"])
def test_a_glob_pattern_is_judged_by_where_it_starts(policy, pattern):
    assert verdict(policy(), entries.GLOB, pattern=pattern) == "ask"


def test_no_allow_rule_reaches_the_configuration_or_the_logs(policy):
    permissions = policy(["Read", "Edit(**)"])
    assert on_file(permissions, "Read", ".env") == "allow"
    assert on_file(permissions, "Read", "logs/a") == "ask"
    assert on_file(permissions, "Write", "servers.json") == "ask"


def test_denying_read_leaves_grep_to_be_asked_for(policy):
    assert on_file(policy([], ["Read"]), "Grep", "src") == "ask"


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ("src/**", "src/a/b", "src/../a"),
        ("./src", "src/a", "a/src/a"),
        ("/src/*.py", "src/a.py", "src/a/b.py"),
        ("*.{md,txt}", "a/b.md", "../b.md"),
        ("../outside/**", "out/a", "../a"),
        ("../../*.md", "../../a.md", "a.md"),
        ("~/notes/**", "~/notes/a", "notes/a"),
        ("/{project}/src/**", "src/a", "a"),
        (".", "a", "../a"),
        (r"app/\[id\]/**", "app/[id]/a", "app/i/a"),
    ],
)
def test_path_rules(policy, project, scope, inside, outside):
    rule = f"Edit({scope.replace('{project}', str(project))})"
    for tool in ("Edit", "Write"):
        assert [on_file(policy([rule]), tool, p) for p in (inside, outside)] == ["allow", "ask"]
        assert [on_file(policy([], [rule]), tool, p) for p in (inside, outside)] == ["deny", "ask"]


def test_a_link_neither_widens_an_approval_nor_escapes_a_denial(policy, project):
    assert on_file(policy(["Edit(out/**)"]), "Edit", "out/a") == "ask"
    for scope, path in [
        (".env", "innocent"),
        (".env", "src/.ENV"),
        ("innocent", ".env"),
        ("secrets/**", "shortcut/key"),
        ("shortcut/**", "secrets/key"),
        (f"{project}/secrets", "secrets/key"),
    ]:
        for tool in ("Read", "Grep", "Glob", "Edit"):
            assert on_file(policy([tool], [f"Read({scope})"]), tool, path) == "deny", scope


def test_a_working_directory_behind_a_link_works(policy, project, tmp_path):
    (link := tmp_path / "link").symlink_to(project)
    permissions = policy(["Edit(src/**)"], ["Read(*.key)"], cwd=link, named_dirs=[link])
    for base in (Path(), link, project):
        assert on_file(permissions, "Edit", base / "src/a") == "allow"
        assert on_file(permissions, "Read", base / "a") == "allow"
        assert on_file(permissions, "Read", base / "src/a.key") == "deny"


async def test_the_callback_sees_the_call_and_may_change_it(policy):
    seen = []

    async def can_use_tool(name, input, context):
        seen.append((name, context.tool_use_id))
        input["list"].append(2)
        return PermissionResultAllow(updated_input=input)

    original = {"list": [1]}
    answer = await policy(can_use_tool=can_use_tool).ask(mcp("a", "b"), original, "id")
    assert answer == Allow({"list": [1, 2]})
    assert (original, seen) == ({"list": [1]}, [("mcp__a__b", "id")])


async def test_the_callback_can_refuse_and_interrupt(policy):
    permissions = policy(can_use_tool=answering(PermissionResultDeny(message="No", interrupt=True)))
    assert await permissions.ask(mcp("a", "b"), {}, "id") == Deny("No", interrupt=True)


@pytest.mark.parametrize(
    "answer",
    [
        None,
        True,
        {"behavior": "allow"},
        PermissionResultDeny(),
        PermissionResultAllow(behavior="deny"),
        PermissionResultAllow(updated_input="ls"),
        PermissionResultAllow(updated_input={"command": object()}),
        PermissionResultAllow(updated_input={"command": ["rm", "x"]}),
        PermissionResultAllow(updated_input={"command": "rm x"}),
        PermissionResultAllow(updated_permissions=["Bash"]),
    ],
)
async def test_an_answer_that_is_junk_or_forbidden_denies(policy, answer):
    permissions = policy([], ["Bash(rm *)"], can_use_tool=answering(answer))
    assert "Bash" in (await permissions.ask(entries.BASH, {"command": "ls"}, "id")).message


async def test_a_callback_that_raises_denies_without_showing_its_text(policy, caplog):
    async def can_use_tool(name, input, context):
        raise RuntimeError("private")

    answer = await policy(can_use_tool=can_use_tool).ask(mcp("a", "b"), {}, "id")
    assert "RuntimeError" in answer.message and "private" not in answer.message
    assert "private" in caplog.text


async def test_waiting_for_an_answer_can_be_cancelled(policy, autojump_clock):
    permissions = policy(can_use_tool=lambda *_: trio.sleep_forever())
    with pytest.raises(trio.TooSlowError), trio.fail_after(1):
        await permissions.ask(mcp("a", "b"), {}, "id")


@pytest.mark.parametrize(
    ("tool", "input", "other"),
    [
        (entries.BASH, {"command": "ls *.py | wc"}, (entries.BASH, {"command": "ls a.py | wc"})),
        (entries.BASH, {"command": "rm *"}, (entries.BASH, {"command": "rm -r /"})),
        (entries.WRITE, {"file_path": "a"}, (entries.WRITE, {"file_path": "../a"})),
        (mcp("a", "b"), {}, (mcp("a", "c"), {})),
    ],
)
async def test_always_approves_the_same_call_and_no_wider(policy, tool, input, other):
    async def always(name, input, context):
        return PermissionResultAllow(updated_permissions=context.suggestions)

    permissions = policy(can_use_tool=always)
    assert permissions.decide(tool, input) is None
    assert await permissions.ask(tool, input, "id") == Allow(input)
    assert permissions.decide(tool, input) == Allow(input)
    assert permissions.decide(*other) is None


async def test_a_denial_added_by_the_callback_hides_the_tool(policy):
    update = PermissionUpdate("addRules", [PermissionRuleValue("mcp__b")], "deny")
    permissions = policy(can_use_tool=answering(PermissionResultAllow("allow", None, [update])))
    await permissions.ask(mcp("a", "b"), {}, "id")
    assert not permissions.visibility.shows(mcp("b", "c"))


@pytest.mark.parametrize(
    ("update", "named"),
    [
        (PermissionUpdate("removeRules"), "removeRules"),
        (PermissionUpdate("addRules", [], "ask"), "behavior"),
        (PermissionUpdate("addRules", [PermissionRuleValue("*")], "allow"), "wildcard"),
        (PermissionUpdate("setMode", mode="auto"), "auto"),
        (PermissionUpdate("setMode", mode="plan", destination="userSettings"), "userSettings"),
    ],
)
async def test_an_unsupported_update_denies_and_changes_nothing(policy, update, named):
    updates = [PermissionUpdate("setMode", mode="bypassPermissions"), update]
    permissions = policy(can_use_tool=answering(PermissionResultAllow(updated_permissions=updates)))
    assert named in (await permissions.ask(mcp("a", "b"), {}, "id")).message
    assert permissions.mode == "default"
