import os
import subprocess
import sys

import pytest

from tests.search.catalog import TOOLS, embed_all, index_of, names, ranking, tool, word_embedder
from toolcrib_search.embedder import Embedder, _hub_cache
from toolcrib_search.encoder import DEFAULT_ENCODER, Encoder, EncoderUnavailableError
from toolcrib_search.find import find

REAL_HUB_CACHE = str(_hub_cache())  # read before the environment is cleaned


def test_words_serve_until_the_model_is_loaded():
    index = index_of(embedder=Embedder(DEFAULT_ENCODER, None))
    assert not index.embed_some()
    assert index.progress == (0, len(TOOLS))
    assert find([index], "weather").ranking == "words"


def test_a_new_tool_is_found_before_it_is_embedded(monkeypatch, tmp_path):
    index = embed_all(index_of(embedder=word_embedder(monkeypatch, tmp_path)[0]))
    index.update({"zoo": [tool("zoo", "feed_zebra", "Feed a zebra.")]})
    found = find([index], "zebra feeding")
    assert (found.ranking, names(found.load)[0]) == ("words", "feed_zebra")
    found = find([embed_all(index)], "zebra feeding")
    assert (found.ranking, names(found.load)) == ("hybrid", ["feed_zebra"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("weather forecast", "partial hybrid"),
        ("zebra forecast", "words"),
        ("mcp__zoo__it", "words"),
    ],
)
def test_meaning_waits_only_for_tools_that_might_win(monkeypatch, tmp_path, query, expected):
    index = embed_all(index_of(embedder=word_embedder(monkeypatch, tmp_path)[0]))
    new = [tool("zoo", "it", "Feed a zebra.")]
    index.update({"zoo": new})
    found = find([index], query)
    assert found.ranking == expected
    assert (found == find([index_of([*TOOLS, *new])], query)) == (expected == "words")


def test_when_nothing_fits_tools_are_named_but_not_loaded(monkeypatch, tmp_path):
    index = embed_all(index_of(embedder=word_embedder(monkeypatch, tmp_path)[0]))
    found = find([index], "translate medieval poetry")
    assert (len(found.load), len(found.more)) == (0, len(TOOLS))


def test_vectors_are_computed_once_across_processes(monkeypatch, tmp_path):
    first, calls = word_embedder(monkeypatch, tmp_path, tmp_path / "cache")
    cold = embed_all(index_of(embedder=first))
    assert calls
    second, calls = word_embedder(monkeypatch, tmp_path, tmp_path / "cache")
    warm = embed_all(index_of(embedder=second))
    assert not calls
    assert ranking(find([warm], "new issue")) == ranking(find([cold], "new issue"))


def test_a_replaced_model_does_not_reuse_old_vectors(monkeypatch, tmp_path):
    embed_all(index_of(embedder=word_embedder(monkeypatch, tmp_path, tmp_path / "cache")[0]))
    (tmp_path / "model.onnx").write_text("another")
    embedder, calls = word_embedder(monkeypatch, tmp_path, tmp_path / "cache")
    embed_all(index_of(embedder=embedder))
    assert calls


def test_a_missing_or_broken_model_is_one_line_with_a_remedy(tmp_path, capfd):
    (tmp_path / "tokenizer.json").write_text("junk")
    for file in ("absent.onnx", "tokenizer.json"):
        with pytest.raises(EncoderUnavailableError, match=r"\A.*toolcrib warm.*\Z"):
            Embedder(Encoder(folder=tmp_path, file=file), None).load()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options",
    [{}, {"repo": "a", "folder": "b"}, {"repo": "a", "pooling": "x"}, {"repo": "a", "baseline": 1}],
)
def test_a_bad_encoder_is_refused(options):
    with pytest.raises(ValueError, match="Encoder"):
        Encoder(**options)


def test_configuration_imports_nothing_heavy():
    code = (
        "import sys, toolcrib_search.encoder, toolcrib_search.ranker;"
        "assert 'numpy' not in sys.modules;"
        "import toolcrib_search.find;"
        "assert not {'whoosh', 'onnxruntime', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ)


def test_the_default_model_finds_by_meaning_and_knows_when_nothing_fits(monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", REAL_HUB_CACHE)
    embedder = Embedder(DEFAULT_ENCODER, None)
    try:
        embedder.load()
    except EncoderUnavailableError:
        pytest.skip("the default embedding model isn't downloaded; run `toolcrib warm`")
    index = embed_all(index_of(embedder=embedder))
    for query, name in [("will it rain tomorrow", "forecast"), ("money back", "refund_order")]:
        found = find([index], query)
        assert names(found.load + found.more)[0] == name
    assert not find([index], "compose a sonnet about volcanoes").load
    assert find([index], "\ud800 long " * 999).ranking == "hybrid"
