"""The lines of progress that `verbose` prints."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Seconds between lines: the least, and about the most.
_PAUSE, _SILENCE = 1.0, 2.5


class Display:
    """Prints how far a fit of some problems has got. Any thread may report to it."""

    def __init__(self, verbose: int = 0, name: str = "", n_problems: int = 0) -> None:
        self.verbose, self.name, self.n_problems = verbose, name, n_problems
        self.start = self.last = time.monotonic()
        self.finished: list[int] = []

    @contextmanager
    def ticking(self) -> Iterator["Display"]:
        """Also print a line whenever one long step has kept the fit silent."""
        done = threading.Event()

        def tick() -> None:
            while not done.wait(_SILENCE):
                if time.monotonic() > self.last + _SILENCE:
                    self.update("still working")

        if self.verbose:
            threading.Thread(target=tick, daemon=True).start()
        try:
            yield self
        finally:
            done.set()

    def finish(self, n_problems: int) -> None:
        """Count some problems as solved."""
        self.finished.append(n_problems)
        self.update()

    def update(self, detail: str = "") -> None:
        """Note how many problems are solved."""
        if self.verbose:
            solved = f"{sum(self.finished)} of {self.n_problems} problems solved"
            self.note(f"{solved}; {detail}" if detail else solved)

    def note(self, text: str) -> None:
        """Print a line as it is, unless the last one is recent."""
        if time.monotonic() > self.last + _PAUSE:
            self.show(text)

    def show(self, text: str) -> None:
        """Print a line."""
        if self.verbose:
            self.last = time.monotonic()
            line = f"[{self.name}] {self.last - self.start:.1f} s: {text}\n"
            print(line, end="", flush=True)
