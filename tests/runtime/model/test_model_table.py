import pytest

from toolcrib.model import models
from toolcrib_actors.log.events import Usage


@pytest.mark.parametrize(
    ("name", "family", "version"),
    [
        ("claude-sonnet-5", "sonnet", (5, 0)),
        ("claude-opus-5-10", "opus", (5, 10)),
        ("claude-haiku-4-5-20251001", "haiku", (4, 5)),
        ("claude-opus-4-20250514", "opus", (4, 0)),
        ("claude-4-opus-20250514", "opus", (4, 0)),
        ("claude-sonnet-4@20250514", "sonnet", (4, 0)),
        ("claude-3-5-sonnet-v2@20241022", "sonnet", (3, 5)),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", "opus", (4, 1)),
        ("arn:aws:bedrock:r:1:inference-profile/eu.anthropic.claude-opus-4-6-v1", "opus", (4, 6)),
        ("anthropic/Claude-Sonnet-4.5", "sonnet", (4, 5)),
        ("anthropic.claude-v2:1", "", (2, 0)),
    ],
)
def test_ids_are_read_in_every_spelling(name, family, version):
    assert models.parse(name) == (family, version)
    assert bool(models.facts(name).no_references) == (version < (4, 5))


@pytest.mark.parametrize("name", ["my-deployment", "claude-prod-2026", "claude-prod-1", "claude-9"])
def test_an_unknown_model_is_capable_with_a_modest_window_and_no_price(name):
    facts = models.facts(name)
    assert (facts.window, facts.no_references) == (200_000, "")
    assert models.cost(name, Usage(1, 1)) is None


@pytest.mark.parametrize(
    ("name", "usage", "dollars"),
    [
        ("claude-sonnet-5-5", Usage(10**6, 10**6, 10**6, 10**6), 2 + 10 + 2.5 + 0.1),
        ("claude-haiku-5-5", Usage(100_000, 0), 0.01),
        ("claude-haiku-5-5", Usage(100_000, 0, 0, 100_000), 0.055),
    ],
)
def test_cost_follows_the_list_prices(name, usage, dollars):
    assert models.cost(name, usage) == pytest.approx(dollars)
