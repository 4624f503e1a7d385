"""`search`, `tools`, `eval` and `warm`. The embedding model is out of reach in tests."""

import json

import pytest

from tests.kit import SHOP, raw_server


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def catalog(tmp_path):
    rows = [{"server": "shop", "name": name, "description": text} for name, text in SHOP.items()]
    rows.append({"server": "shop", "name": "odd.name", "description": "Juggle\x1b[2J [b]torches"})
    rows.append({"server": "shop", "name": "mute"})
    rows.append({"server": "shop", "name": "broken", "inputSchema": 7})
    return write_lines(tmp_path / "tools.jsonl", rows)


@pytest.fixture
def queries(tmp_path):
    rows = [
        {"id": "hit", "query": "weather forecast", "relevant": [["shop", "get_forecast"]]},
        {"id": "miss", "query": "zzzqqq", "relevant": [["shop", "typo"]], "kind": "hard"},
        {"id": "none", "query": "qqqzzz", "relevant": []},
    ]
    return write_lines(tmp_path / "queries.jsonl", rows)


def test_a_catalog_file_gives_the_names_that_its_server_would(cli, catalog, config):
    servers = config(shop=raw_server("--catalog", catalog))
    from_file, from_server = (
        cli("search", "juggle", "torches", "--json", "--words-only", *source).json
        for source in (("--catalog", catalog), ("--mcp-config", servers))
    )
    assert [it["alias"] for it in from_file["hits"]] == [it["alias"] for it in from_server["hits"]]
    best = from_file["hits"][0]
    assert best["alias"].startswith("mcp__shop__odd_name-") and best["loaded"] and best["why"]


def test_search_explains_itself_in_plain_text(cli, catalog):
    ran = cli("search", "juggle", "--catalog", catalog, "--words-only")
    assert r"Juggle\x1b[2J [b]torches" in ran.out and "why: " in ran.out


def test_search_falls_back_on_words_and_says_so(cli, catalog):
    ran = cli("search", "weather", "--catalog", catalog, "--json")
    assert (ran.code, ran.json["ranking"]) == (0, "words")
    assert ran.err.count("words alone") == 1


def test_tools_shows_costs_advice_and_what_was_set_aside(cli, catalog):
    report = cli("tools", "--catalog", catalog, "--json").json
    [shop] = report["servers"]
    assert len(shop["tools"]) == 8 and [it["name"] for it in shop["set_aside"]] == ["broken"]
    assert ("mcp__shop__mute", "vague") in [(it["alias"], it["kind"]) for it in report["advice"]]
    shown = cli("tools", "--catalog", catalog).out
    assert f"about {shop['tokens']} tokens" in shown and "shop/broken: its input schema" in shown


def test_tools_fails_when_a_server_does(cli, config):
    ran = cli("tools", "--mcp-config", config(raw=raw_server(), gone={"command": "no-such-one"}))
    assert ran.code == 1 and "no-such-one" in ran.out and "mcp__raw__echo" in ran.out


def test_eval_scores_and_writes_rankings(cli, catalog, queries, tmp_path):
    ran = cli("eval", tmp_path, "--words-only", "--json", "--rankings", "top.jsonl")
    assert (ran.json["overall"]["hit_at_1"], ran.json["abstention"]) == (0.5, 1)
    assert "shop/typo" in ran.err
    lines = list(map(json.loads, (tmp_path / "top.jsonl").read_text().splitlines()))
    assert [line["id"] for line in lines] == ["hit", "miss", "none"]
    assert lines[0]["top"][0] == ["shop", "get_forecast"]
    shown = cli("eval", tmp_path, "--words-only").out
    assert "50.0%" in shown and "miss: zzzqqq" in shown


@pytest.mark.parametrize("output", ["queries.jsonl", "absent/top.jsonl"])
def test_eval_refuses_a_bad_place_for_rankings(cli, catalog, queries, tmp_path, output):
    before = queries.read_text()
    assert cli("eval", tmp_path, "--rankings", output).code == 2
    assert queries.read_text() == before


@pytest.mark.parametrize(("text", "cause"), [('{"name": "a"}\n{oops', "line 2"), ("", "no tools")])
def test_a_bad_catalog_is_one_line(cli, tmp_path, text, cause):
    (tmp_path / "bad.jsonl").write_text(text)
    ran = cli("tools", "--catalog", "bad.jsonl")
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1) and cause in ran.err


def test_warm_fails_with_the_cause_when_the_model_cannot_be_had(cli):
    ran = cli("warm")
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1) and "MiniLM" in ran.err
