from dataclasses import dataclass

import pytest

from tests.search.catalog import TOOLS, index_of, names, ranking, tool
from toolcrib_search.find import MAX_LISTED, find
from toolcrib_search.index import ToolIndex
from toolcrib_search.tool import Tool

INDEX = index_of()
WIDGETS = [tool("w", f"widget_{i:03}", "Polish a widget.") for i in range(300)]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("github profile", "get_profile"),
        ("table record", "appTableRecord"),
        ("createPullRequest", "create_pull_request"),
        ("pullrequest", "create_pull_request"),
        ("calender evnets", "listCalendarEvents"),
        ("refunding orders", "refund_order"),
        ("tracking number", "get_order"),
        ("remove sprint", "delete_sprint"),
        ("check my inbox", "fetch_emails"),
        ("sky", "forecast"),
    ],
)
def test_words_find_the_tool(query, name):
    found = find([INDEX], query)
    assert names(found.load + found.more)[0] == name
    assert found.ranking == "words"


@pytest.mark.parametrize(
    ("description", "query"),
    [
        ("Отправляет сообщение пользователю", "сообщения пользователей"),
        ("查询城市的天气预报", "天气"),
        ("メールを送信します", "メール送信"),
        ("שליחת הודעה ללקוח", "ההודעות לקוחות"),
        ("Réserver un hôtel", "reserver hotel"),
        ("मौसम की जानकारी", "मौसम"),
    ],
)
def test_any_script_is_searchable(description, query):
    index = index_of([*TOOLS, tool("x", "target", description)])
    assert names(find([index], query).load) == ["target"]


def test_hints_are_searched():
    index = index_of([*TOOLS, tool("x", "zap", "Does it.", hint="payroll salary")])
    assert names(find([index], "salary").load) == ["zap"]


@pytest.mark.parametrize("query", ["it", "mcp__x__it", "`it`", "x.it"])
def test_a_name_wins_even_when_it_is_a_stop_word(query):
    assert names(find([index_of([*TOOLS, tool("x", "it")])], query).load)[0] == "it"


def test_names_within_a_query_come_first():
    found = find([INDEX], "weather forecast for a city, then get_order and delete_sprint")
    assert set(names(found.load)[:2]) == {"get_order", "delete_sprint"}


def test_select_takes_aliases_bare_names_and_guesses_beyond_the_limit():
    query = "select:mcp__github__create_issue, get_order,mcp__Office__fetchEmails forecast"
    found = find([INDEX], query, limit=1)
    assert names(found.load) == ["create_issue", "get_order", "fetch_emails", "forecast"]
    assert (found.ranking, found.remarks) == ("select", ())


def test_select_reports_ambiguous_and_unknown_names():
    found = find([INDEX], "select:create_issue,refund_everything")
    assert not found.load
    assert "mcp__tracker__create_issue" in found.remarks[0]
    assert "refund_everything" in found.remarks[1]
    assert names(found.more)[:3] == ["create_issue", "create_issue", "refund_order"]


def test_select_never_swaps_in_another_servers_tool():
    assert not find([INDEX], "select:mcp__github__refund_order").load


@pytest.mark.parametrize("query", ["+tracker create issue", "server:Tracker create issue"])
def test_filters_exclude_other_tools(query):
    found = find([INDEX], query)
    assert {hit.tool.server for hit in found.load + found.more} == {"tracker"}


@pytest.mark.parametrize("query", ["+zebra issue", "server:zebra issue", "server:zebra"])
def test_a_filter_that_nothing_passes_is_explained(query):
    found = find([INDEX], query)
    assert not found.load + found.more
    assert "zebra" in found.remarks[0]


def test_a_lone_server_lists_its_tools_up_to_a_cap():
    assert names(find([INDEX], "server:shop").more) == ["get_order", "refund_order"]
    found = find([index_of(WIDGETS)], "server:w")
    assert (len(found.load), len(found.more)) == (0, MAX_LISTED)
    assert "300" in found.remarks[0]


@pytest.mark.parametrize(
    "query",
    ["", " ", "select:", "server:", "+", "*", 'name:"( AND [a TO', "\ud800\x00", "x" * 10**6],
    ids=range(9),
)
def test_odd_queries_load_nothing(query):
    assert not find([INDEX], query).load
    assert not find([ToolIndex()], query).load


def test_weak_matches_do_not_pad_the_result():
    found = find([INDEX], "refund a customer's payment for an order")
    assert names(found.load) == names(found.sure) == ["refund_order"]
    assert "get_order" in names(found.more)


def test_the_ranking_is_twenty_deep_and_ties_go_by_alias():
    found = find([index_of(WIDGETS[::-1])], "polish widget")
    assert len(found.load) == 5
    assert names(found.load + found.more) == [each.name for each in WIDGETS[:20]]


def test_the_budget_holds_but_the_best_always_loads():
    found = find([INDEX], "select:get_order,forecast", budget=1)
    assert (names(found.load), names(found.more)) == (["get_order"], ["forecast"])
    assert "size" in found.remarks[0]


@pytest.mark.parametrize(
    "query", ["refund order", "refund_order", "select:refund_order", "server:shop", "+refund order"]
)
def test_a_hidden_server_looks_like_an_absent_one(query):
    hidden = find([INDEX], query, visible=lambda each: each.server != "shop")
    absent = find([index_of([each for each in TOOLS if each.server != "shop"])], query)
    assert hidden == absent


def test_visibility_is_asked_only_as_far_as_needed():
    asked = []

    def visible(each):
        asked.append(each)
        return each.name >= "widget_100"

    found = find([index_of(WIDGETS)], "polish widget", visible=visible)
    assert names(found.load)[0] == "widget_100"
    assert len(asked) < 150


def test_two_indexes_rank_as_one():
    apart = [index_of(TOOLS[:4]), index_of(TOOLS[4:])]
    assert ranking(find(apart, "create an issue")) == ranking(find([INDEX], "create an issue"))


def test_the_callers_own_objects_come_back():
    @dataclass(frozen=True, slots=True, kw_only=True)
    class Entry(Tool):
        extra: list

    entry = Entry(server="", name="Sing", alias="Sing", description="", schema=b"[", extra=[])
    assert find([index_of([entry])], "Sing").load[0].tool is entry


def test_a_custom_ranker_sees_and_returns_only_what_is_allowed():
    def ranker(query, tools):
        assert (query, [each.name for each in tools]) == ("money", ["refund_order"])
        return [TOOLS[0], *tools, *tools]

    found = find([INDEX], "server:shop money", ranker=ranker, visible=lambda t: "get" not in t.name)
    assert (names(found.load), found.ranking) == (["refund_order"], "custom")
