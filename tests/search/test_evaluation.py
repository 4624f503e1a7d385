import json

import pytest

from tests.search.catalog import TOOLS, index_of, tool
from toolcrib_search.advice import advise
from toolcrib_search.evaluation import evaluate
from toolcrib_search.files import BadFileError, LabelledQuery, read_catalog, read_queries

ROWS = [{"name": "a", "description": "x\u2028y"}, {"name": "b", "description": None}]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
        json.dumps(ROWS, indent=2),
        json.dumps({"tools": ROWS}),
        f"// mine\n{json.dumps(ROWS[0])[:-1]},}},\n# and\n/* a\nnote */{json.dumps(ROWS[1])}",
        json.dumps(ROWS, indent=2).replace("\n]", ", // the last\n]").replace('"b"', '" b "'),
        json.dumps({"jsonrpc": "2.0", "result": {"tools": ROWS}}, indent=2),
    ],
)
def test_catalogs_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "shop.json").write_text(text, encoding="utf-8")
    rows = read_catalog(tmp_path / "shop.json")
    assert [(row["server"], row["name"], row["description"]) for row in rows] == [
        ("shop", "a", "x\u2028y"),
        ("shop", "b", ""),
    ]


@pytest.mark.parametrize(
    "line", [b"{oops}", b"7", b"{}", b'{"name": 1}', b"\xff", b"[" * 10**5], ids=range(6)
)
def test_errors_name_the_file_and_line(tmp_path, line):
    (tmp_path / "tools.jsonl").write_bytes(b'{"name": "a"}\n\n' + line)
    with pytest.raises(BadFileError, match=r"tools\.jsonl, line 3"):
        read_catalog(tmp_path / "tools.jsonl")


def test_queries_need_pairs_as_labels(tmp_path):
    path = tmp_path / "queries.jsonl"
    with pytest.raises(BadFileError, match="can't be read"):
        read_queries(path)
    path.write_text('{"query": "q", "relevant": [["s", "n"]]}')
    assert read_queries(path) == [LabelledQuery(id="1", query="q", relevant=(("s", "n"),))]
    path.write_text('{"query": "q", "relevant": ["s", "n"]}')
    with pytest.raises(BadFileError, match="pairs"):
        read_queries(path)


def test_the_report_counts_ranks_loads_and_abstentions():
    order = (("shop", "get_order"),)
    queries = [
        LabelledQuery(id="1", query="get_order", relevant=order, kind="name"),
        LabelledQuery(id="2", query="refund a customer's payment for an order", relevant=order),
        LabelledQuery(id="3", query="weather", relevant=(("sky", "typo"),)),
        LabelledQuery(id="4", query="zebra", relevant=()),
        LabelledQuery(id="5", query="forecast", relevant=()),
    ]
    report = evaluate(index_of(), queries)
    scores = report.overall
    assert (scores.hit_at_1, scores.hit_at_5, scores.loaded_hit) == (1 / 3, 2 / 3, 1 / 3)
    assert (scores.mrr, report.abstention, report.by_kind["name"].hit_at_1) == (0.5, 0.5, 1)
    assert [miss.query.id for miss in report.misses] == ["3"]
    assert report.unknown_labels == (("sky", "typo"),)


def test_advice_flags_vague_duplicate_and_oversized_tools():
    text = "Export the ledger of one account as a spreadsheet, with totals, taxes and fees by month"
    tools = [
        TOOLS[1],
        tool("x", "get_user", "Gets a user."),
        tool("x", "export", text),
        tool("x", "export_v2", text),
        tool("x", "huge", "Render a detailed chart.", schema=b" " * 20_000),
    ]
    assert [(item.tool.name, item.kind) for item in advise(tools)] == [
        ("export_v2", "duplicate"),
        ("get_user", "vague"),
        ("huge", "oversized"),
    ]
