"""Results on standard output; progress and warnings on standard error."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from rich.console import Console
from rich.progress import Progress
from rich.status import Status
from rich.table import Column, Table
from rich.text import Text


class Terminal(logging.Handler):
    """While it is open, it shows the library's warnings and its notes on slow first-time work."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        # Names come from users' files, so nothing in them may be read as markup.
        plain: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "soft_wrap": True}
        self._results, self._notes = Console(**plain), Console(stderr=True, **plain)
        self._clean_up = ExitStack()
        self._announced: set[str] = set()
        self._working: tuple[str, Status] | None = None
        self._compiled = 0

    def __enter__(self) -> Self:
        library = logging.getLogger("cspace")
        self._clean_up.callback(library.setLevel, library.level)
        self._clean_up.callback(library.removeHandler, self)
        library.setLevel(logging.INFO)
        library.addHandler(self)
        self._clean_up.enter_context(warnings.catch_warnings())
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: self._notes.print(f"warning: {message}", style="yellow")
        return self

    def __exit__(self, *exception: object) -> None:
        self._clean_up.close()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "cspace.progress":
            if self._working:
                self._working[1].update(Text(f"{self._working[0]}: {record.getMessage()}"))
            return
        if record.name == "cspace.compile" and record.levelno == logging.INFO and self._working:
            self._compiled += 1
            self._working[1].update(Text(f"{self._working[0]}: kernel {self._compiled}, {record.getMessage()}"))
        if record.name not in self._announced:
            self._announced.add(record.name)
            work = {"cspace.compile": "Compiling the kernels that this needs", "cspace.fit": "Fitting meshes"}.get(
                record.name
            )
            self._notes.print(f"{work}; later runs will skip this." if work else record.getMessage(), style="dim")

    def say(self, text: str = "", style: str | None = None) -> None:
        self._results.print(text, style=style)

    def note(self, text: str) -> None:
        self._notes.print(text)

    def table(self, headers: list[str], rows: list[list[str]]) -> None:
        table = Table(*(Column(header, overflow="fold") for header in headers), box=None)
        for row in rows:
            table.add_row(*map(Text, row))
        self._results.print()
        self._results.print(table)

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[float], None]]:
        with Progress(console=self._notes, transient=True, disable=not self._notes.is_terminal) as bar:
            task = bar.add_task(label, total=1.0)
            yield lambda fraction: bar.update(task, completed=fraction)

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        outer = self._working
        try:
            with self._notes.status(Text(label)) as status:
                self._working = label, status
                yield
        finally:
            self._working = outer
