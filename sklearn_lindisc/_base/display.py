"""The lines of progress that `verbose` prints."""

import time

# Seconds between lines.
_PAUSE = 1.0


class Display:
    """Prints how far a fit of some problems has got. Any thread may report to it."""

    def __init__(self, verbose: int = 0, name: str = "", n_problems: int = 0) -> None:
        self.verbose, self.name, self.n_problems = verbose, name, n_problems
        self.start = self.last = time.monotonic()
        self.finished: list[int] = []

    def finish(self, n_problems: int) -> None:
        """Count some problems as solved."""
        self.finished.append(n_problems)
        self.update()

    def update(self, detail: str = "") -> None:
        """Print a line, unless the last one is recent."""
        if self.verbose and time.monotonic() > self.last + _PAUSE:
            solved = f"{sum(self.finished)} of {self.n_problems} problems solved"
            self.show(f"{solved}; {detail}" if detail else solved)

    def show(self, text: str) -> None:
        """Print a line."""
        if self.verbose:
            self.last = time.monotonic()
            line = f"[{self.name}] {self.last - self.start:.1f} s: {text}\n"
            print(line, end="", flush=True)
