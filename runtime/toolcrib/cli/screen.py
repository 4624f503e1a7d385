"""Where a command's words go. All text passes through `plain`, and none is read as markup."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, TextIO

from toolcrib.cli.terminal import one_line, plain, width

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live

    from toolcrib.cli.wrapping import Wrapper


def console_for(file: TextIO) -> "Console":
    from rich.console import Console

    class Piped(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    return Piped(file=file, markup=False, emoji=False, highlight=False)


class Screen:
    """The model's text goes to stdout. Notes, warnings and a spinner go to stderr, by default."""

    def __init__(self, *, verbose: bool = False, notes_to: TextIO | None = None) -> None:
        self.verbose = verbose
        self._file = notes_to or sys.stderr
        self.is_terminal = self._file.isatty()
        self._shows_notes = verbose or self.is_terminal or notes_to is not None
        self._spinner: Live | None = None
        self._text: Wrapper | None = None
        self._mid_line = False
        self._held: list[Callable[[], None]] | None = None
        self._warned: set[str] = set()
        self._diagnostics = _Diagnostics(self)

    def __enter__(self) -> Self:
        logging.getLogger().addHandler(self._diagnostics)
        logging.getLogger("toolcrib").setLevel(logging.INFO if self.verbose else logging.NOTSET)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger().removeHandler(self._diagnostics)
        self.settle()

    def stream(self, text: str) -> None:
        from toolcrib.cli.wrapping import Wrapper

        self._stop_spinner()
        self._text = self._text or Wrapper(width())
        self._write(self._text.feed(plain(text)))

    def say(self, text: str = "", style: str = "", *, indent: int = 0) -> None:
        """Wraps at words."""
        self._print(plain(text), style, indent=indent, cut=False)

    def note(self, label: str, text: str, style: str = "dim") -> None:
        """One quiet line, cut to the screen's width unless verbose."""
        if self._shows_notes:
            self._print(f"{label:<8}{one_line(text)}", style, indent=2, cut=not self.verbose)

    def warn(self, text: str) -> None:
        """Says each thing once."""
        if text not in self._warned:
            self._warned.add(text)
            self.say(f"warning: {one_line(text)}", "yellow")

    def busy(self, text: str) -> None:
        """Shows a spinner until something is streamed or `settle` is called."""
        if not self.is_terminal or self._text or self._held is not None:
            return
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        if self._spinner is None:
            self._wheel = Spinner("dots", style="dim")
            self._spinner = Live(
                self._wheel,
                console=self._console,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
                refresh_per_second=10,
            )
            self._spinner.start()
        self._wheel.update(text=Text(one_line(text, self._console.width - 3), "dim"))

    def settle(self) -> None:
        """Leaves the cursor at the start of an empty line."""
        self._stop_spinner()
        self.end_line()

    def end_line(self) -> None:
        """Ends the text that was being streamed."""
        if text := self._text:
            self._text = None
            self._write(text.rest())
            self._write("\n" if self._mid_line else "")

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Keeps lines back while a prompt has the terminal."""
        self.settle()
        held = self._held = []
        try:
            yield
        finally:
            self._held = None
            for print_line in held:
                print_line()

    @cached_property
    def _console(self) -> "Console":
        return console_for(self._file)

    def _write(self, text: str) -> None:
        if text:
            print(text, end="", flush=True)
            self._mid_line = not text.endswith("\n")

    def _stop_spinner(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None

    def _print(self, text: str, style: str, *, indent: int, cut: bool) -> None:
        if self._held is not None:
            self._held.append(partial(self._print, text, style, indent=indent, cut=cut))
            return
        self.end_line()
        if not self.is_terminal:
            print(" " * indent + text, file=self._file, flush=True)
            return
        from rich.padding import Padding
        from rich.text import Text

        line = Text(text, style, no_wrap=cut, overflow="ellipsis" if cut else "fold")
        self._console.print(Padding(line, (0, 0, 0, indent), expand=False) if indent else line)


class _Diagnostics(logging.Handler):
    """Without a handler, Python would print libraries' warnings and tracebacks unfiltered."""

    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self._screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        if self._screen.verbose:
            self._screen.note("log", self.format(record))
