"""What reaches the terminal."""

import pytest

from toolcrib import StreamEvent
from toolcrib.cli.approval import input_lines
from toolcrib.cli.narration import Narrator
from toolcrib.cli.screen import Screen
from toolcrib.cli.terminal import plain
from toolcrib.cli.wrapping import Wrapper


def test_what_a_terminal_would_obey_or_hide_is_spelled_out():
    assert plain("\x1b[2J\r\x9b\u202e\U000e0041\ud800") == r"\x1b[2J\r\x9b\u202e\U000e0041\ud800"


def test_ordinary_text_is_untouched():
    text = "a\tb\nשלום 你好 👩\u200d🔧 [bold] \\n"
    assert plain(text) == text and plain("a\r\nb") == "a\nb"


@pytest.mark.parametrize("size", [1, 3, 100])
def test_streamed_text_wraps_at_words_however_it_is_split(size):
    text = "one two three four\n\n```\n  code stays on its line\n```\nfive six seven "
    wrapper = Wrapper(10)
    shown = [wrapper.feed(text[at : at + size]) for at in range(0, len(text), size)]
    expected = "one two\nthree four\n\n```\n  code stays on its line\n```\nfive six\nseven "
    assert "".join(shown) + wrapper.rest() == expected


def test_a_retry_voids_the_text_before_it(capsys):
    start = {"type": "message_start"}
    half, whole = (
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}
        for text in ("Half", "Whole")
    )
    with Screen() as screen:
        narrate = Narrator(screen)
        for event in (start, half, start, whole):
            narrate(StreamEvent("", "", event))
    out, err = capsys.readouterr()
    assert out == "Half\nWhole\n" and err.count("doesn't count") == 1


def test_an_approval_shows_the_whole_input_and_no_line_passes_for_a_field():
    given = {"path": "x" * 5000, "content": "a\npath: safe", "a\nb": [1]}
    assert input_lines(given) == [
        f'path: "{"x" * 5000}"',
        *("content:", "│ a", "│ path: safe"),
        '"a\\nb": [1]',
    ]
