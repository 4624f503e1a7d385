import random
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.search.catalog import (
    TOOLS,
    by_server,
    embed_all,
    index_of,
    names,
    ranking,
    tool,
    word_embedder,
)
from toolcrib_search import bm25, candidates, postings
from toolcrib_search import index as index_module
from toolcrib_search.corpus import Corpus
from toolcrib_search.fields import embedded_texts
from toolcrib_search.find import find
from toolcrib_search.index import ToolIndex
from toolcrib_search.vectors import WHOLE

WORDS = ("alpha", "bravo", "delta", "echo", "golf", "hotel", "india", "kilo", "lima", "tango")


def random_tools(rng, server, count):
    texts = (" ".join(rng.choices(WORDS, k=rng.randint(1, 30))) for _ in range(count))
    return [tool(server, f"{rng.choice(WORDS)}_{i}", text) for i, text in enumerate(texts)]


def test_array_scoring_agrees_with_whooshs_own_bm25(monkeypatch):
    from whoosh.scoring import BM25F
    from whoosh.searching import Searcher

    tools = random_tools(random.Random(1), "s", 60)
    reader = postings.whoosh_reader(tools)
    searcher = Searcher(reader, weighting=BM25F(B=bm25.B, K1=bm25.K1))
    # Whoosh holds the fields as one, so they are added up for the comparison.
    gains = bm25.gains
    monkeypatch.setattr(bm25, "gains", lambda counts, docs: gains(counts.sum(1)[:, None], docs))
    monkeypatch.setattr(bm25, "FIELD_WEIGHTS", [1])
    monkeypatch.setattr(bm25, "TYPICAL_LENGTHS", [searcher.avg_field_length("terms")])
    corpus = Corpus([index_of(tools)])
    for word in WORDS:
        matcher, expected = searcher.postings("terms", word.encode()), {}
        while matcher.is_active():
            expected[matcher.id()] = matcher.score() / searcher.idf("terms", word.encode())
            matcher.next()
        found = corpus.matches([word])
        assert expected
        assert dict(zip(found.docs, found.gains, strict=True)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_any_history_of_changes_ranks_like_a_fresh_index(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(index_module, "SEGMENT_TOOLS", 16)
    monkeypatch.setattr(candidates, "SHORTLIST", 8)
    embedder, _ = word_embedder(monkeypatch, tmp_path)
    rng, index, live = random.Random(seed), ToolIndex(embedder), {}
    for _ in range(25):
        servers = rng.sample("pqruvwx", rng.randint(1, 3))
        changes = {s: random_tools(rng, s, rng.choice([0, 1, 5, 25])) for s in servers}
        index.update(changes)
        index.embed_some()
        live |= changes
    tools = [each for server in sorted(live) for each in live[server]]
    fresh = embed_all(index_of(tools, embedder))
    assert embed_all(index).progress == (len(tools), len(tools))
    for query in ("alpha tango", "kilo", "golf hotel india"):
        assert find([index], query) == find([fresh], query)


def test_stored_vectors_keep_their_cosines_and_their_signs_find_the_nearest(monkeypatch, tmp_path):
    monkeypatch.setattr(index_module, "SEGMENT_TOOLS", 16)
    embedder, _ = word_embedder(monkeypatch, tmp_path)
    corpus = Corpus([embed_all(index_of(random_tools(random.Random(2), "s", 50), embedder))])
    texts = [embedded_texts(corpus.tool(doc))[WHOLE] for doc in range(corpus.size)]
    made = embedder.embed(texts)
    vectors = np.array([made[text] for text in texts])
    stored = corpus.cosines(WHOLE, np.arange(corpus.size), vectors)
    assert stored == pytest.approx(vectors @ vectors.T, abs=0.005)
    assert [corpus.rough_cosines(vector).argmax() for vector in vectors] == list(range(50))


def test_many_small_servers_make_few_segments_and_large_ones_are_left_alone():
    rng = random.Random(0)
    index = index_of(random_tools(rng, "large", 500))
    [large] = index.segments
    for i in range(100):
        index.update({f"s{i}": random_tools(rng, f"s{i}", 1)})
    assert index.segments[0] is large
    assert len(index.segments) <= 8


def test_searches_see_a_whole_update_or_none_of_it(monkeypatch, tmp_path):
    index = index_of(TOOLS, word_embedder(monkeypatch, tmp_path)[0])

    def churn():
        for i in range(60):
            index.update({s: [tool(s, f"v{i}", "zebra")] for s in ("left", "right")})

    def embed():
        while not churning.done():
            index.embed_some()

    with ThreadPoolExecutor() as pool:
        churning = pool.submit(churn)
        embedding = pool.submit(embed)
        while not churning.done():
            found = find([index], "+zebra")
            seen = names(found.load + found.more)
            assert not seen or seen == [seen[0]] * 2
        churning.result()
        embedding.result()


def test_cached_postings_serve_any_batching(tmp_path, monkeypatch):
    expected = ranking(find([index_of(cache_dir=tmp_path / "cache")], "create issue"))
    monkeypatch.setattr(postings, "whoosh_reader", None)
    index = ToolIndex(cache_dir=tmp_path / "cache")
    for server, tools in by_server(TOOLS).items():
        index.update({server: tools})
    assert ranking(find([index], "create issue")) == expected
    for path in [tmp_path / "cache", *(tmp_path / "cache").iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"junk" * 999,
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(postings.term_ids(["issu"]).tobytes(), b"\0\0\0\0"),
    ],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, damage):
    expected = ranking(find([index_of(cache_dir=tmp_path)], "open issue"))
    [path] = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert ranking(find([index_of(cache_dir=tmp_path)], "open issue")) == expected
    monkeypatch.setattr(postings, "whoosh_reader", None)
    assert ranking(find([index_of(cache_dir=tmp_path)], "open issue")) == expected


def test_an_unusable_cache_folder_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert find([index_of(cache_dir=tmp_path / "file" / "cache")], "forecast").load


@pytest.mark.parametrize(
    "schema",
    [b"", b"\xff", b"null", b"[" * 10**5, b'{"properties": [1], "enum": 3, "items": "\\ud800"}'],
    ids=range(5),
)
def test_malformed_definitions_are_still_indexed(schema):
    index = index_of([tool("s", "odd", "zebra \ud800 \u0301 " * 500, schema=schema)])
    assert names(find([index], "zebra").load) == ["odd"]
