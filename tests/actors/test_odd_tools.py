import base64
import json
import random
import re
import struct

import jsonschema_rs
import pytest

from toolcrib_actors.messages import ServerSpec
from toolcrib_actors.redaction import Redactor
from toolcrib_actors.tools.listing import build_listing
from toolcrib_actors.tools.names import prefix_of, server_prefix, tool_alias
from toolcrib_actors.tools.output import Output
from toolcrib_actors.tools.results import preview, read_stored, tool_output
from toolcrib_actors.tools.schema import InvalidInputError, arguments, definition

SERVER = ServerSpec(name="s", prefix="mcp__s__", dial=None, redact=Redactor(["hunter2!"]))
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 2, 2)).decode()


def tool(schema):
    return build_listing(SERVER, [{"name": "t", "inputSchema": schema}], "", False).tools[
        "mcp__s__t"
    ]


def test_aliases_are_legal_unique_and_can_be_split():
    names = ["a.b", "a_b", "a__b", "a_", "_a", "", "é", "x" * 99, "x" * 100, "git"]
    prefixes = [server_prefix(name, names) for name in names]
    aliases = {tool_alias(prefix, name): prefix for prefix in prefixes for name in names}
    assert len(aliases) == len(names) ** 2
    assert "mcp__git__a_b" in aliases
    for alias, prefix in aliases.items():
        assert re.fullmatch(r"[\w-]{1,64}", alias, re.ASCII)
        assert prefix_of(alias) == prefix


def test_a_tool_beyond_repair_is_set_aside_alone():
    deep = {}
    for _ in range(5000):
        deep = {"not": deep}
    good = [{"name": "a"}, {"name": "b", "inputSchema": '{"title": "hunter2! \\ud800"}'}]
    bad = [7, {"name": "a", "description": "x"}, {"name": "c", "inputSchema": deep}]
    listing = build_listing(SERVER, good + bad, "", False)
    assert [aside.name for aside in listing.set_aside] == ["tool 3", "a", "c"]
    assert json.loads(listing.tools["mcp__s__b"].schema) == {"title": "[redacted] \ufffd"}


def test_the_server_gets_the_arguments_it_declared():
    branches = [{"properties": {k: {"type": "int"}}, "required": [k]} for k in ("f[a]", "f_a")]
    entry = tool({"oneOf": branches})
    renamed, kept = definition(entry).input_schema["properties"]
    assert kept == "f_a"
    assert arguments(entry, {renamed: 1}) == {"f[a]": 1}
    for wrong in ({}, {renamed: "1"}, {renamed: 1, kept: 1}):
        with pytest.raises(InvalidInputError):
            arguments(entry, wrong)


@pytest.mark.parametrize(
    "broken",
    [{"$ref": "file:///missing"}, {"pattern": "(?=b)"}, {"type": "odd"}, {"not": {"$ref": "#/x"}}],
)
def test_a_broken_part_blocks_nothing_and_the_rest_is_checked(broken):
    entry = tool({"properties": {"a": broken, "n": {"type": "integer"}}})
    assert arguments(entry, {"a": "a"}) == {"a": "a"}
    with pytest.raises(InvalidInputError, match=r"n: .*integer"):
        arguments(entry, {"a": "a", "n": "1"})


def test_hostile_schemas_do_not_hang():
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    for schema in ({"$ref": "#"}, {"$ref": "#/$defs/0", "$defs": doubling}):
        assert definition(tool(schema)).input_schema["type"] == "object"
        assert arguments(tool(schema), {}) == {}
    with pytest.raises(InvalidInputError):
        arguments(tool({"properties": {"a": {"pattern": "^(a+)+$"}}}), {"a": "a" * 99 + "!"})


def test_any_junk_becomes_a_valid_definition():
    chance = random.Random(1)
    keys = ["type", "properties", "required", "items", "anyOf", "allOf", "$ref", "$defs", "a b"]
    keys += ["enum", "minimum", "exclusiveMinimum", "dependencies", "not", "$id", "description"]

    def junk(depth):
        kind = chance.random() if depth else 1
        if kind < 0.5:
            return {chance.choice(keys): junk(depth - 1) for _ in range(3)}
        if kind < 0.7:
            return [junk(depth - 1) for _ in range(chance.randrange(3))]
        return chance.choice([None, True, False, -1, "int", "a b", "#", "#/properties/a b"])

    for _ in range(1500):
        entry = tool({chance.choice(keys): junk(4) for _ in range(4)})
        shown = definition(entry).input_schema
        jsonschema_rs.meta.validate(shown)
        assert not {"anyOf", "allOf", "$ref"} & shown.keys()
        assert "a b" not in shown["properties"]


def test_results_hold_only_what_the_api_accepts():
    images = [{"type": "image", "data": data, "mimeType": "image/gif"} for data in (PNG, "?")]
    content = [{"type": "text", "text": " "}, {"type": "text", "text": '{"a": 1}'}, *images]
    text, image, excuse = tool_output({"content": content, "structuredContent": {"a": 1}}).content
    assert text == content[1]
    assert image["source"]["media_type"] == "image/png"
    assert "base64" in excuse["text"]
    failed = tool_output({"content": images, "isError": True})
    assert (failed.outcome, {block["type"] for block in failed.content}) == ("error", {"text"})
    assert tool_output({}) == Output.text("The tool returned nothing.")
    bounded, _ = preview(Output((image,) * 30), "c", 1000)
    assert [block["type"] for block in bounded.content] == ["image"] * 8 + ["text"]


def test_one_giant_line_is_previewed_paged_and_searched():
    line = "x" * 50_000 + "Needle." + "y" * 50_000
    shown, stored = preview(Output.text(line), "call1", 1000)
    assert stored == line
    assert 'ReadResult with id "call1"' in shown.content[0]["text"]
    for input in ({"offset": 50_000}, {"search": "needle."}):
        [block] = read_stored(stored, input, 1000).content
        assert "Needle." in block["text"]
        assert len(block["text"]) < 1100


def test_secrets_are_redacted_in_every_spelling_longest_first():
    parent = Redactor(["short"])
    redact = Redactor(['p"ss word'], parent)
    parent.add(['p"ss word/2'])
    text = 'short p"ss word/2 p\\"ss word p%22ss+word p%22ss%20word%2f2'
    assert redact(text) == "short" + " [redacted]" * 4
