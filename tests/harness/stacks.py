"""Asking a profile where its time went, in the truth suite's patterns (see truth/README.md)."""

from truth.score import holds_in_order, read_folded

GAPS = {"[unwind failed]", "[truncated]", "[lost]"}


class Stacks:
    def __init__(self, rows, markers):
        self.rows = rows  # Frames, root first, and seconds.
        self.markers = markers

    @staticmethod
    def read(path, markers):
        return Stacks(read_folded(path, 1), markers)

    @property
    def seconds(self):
        return sum(seconds for _, seconds in self.rows)

    @property
    def names(self):
        return {frame.name for stack, _ in self.rows for frame in stack}

    def where(self, test):
        return Stacks([(stack, seconds) for stack, seconds in self.rows if test(stack)], self.markers)

    def under(self, *steps):
        """The stacks that hold these steps in order: `name`, `name@marker`, `name@=file`, `>next` or a last `$`."""
        return self.where(lambda stack: holds_in_order(stack, list(steps), self.markers))

    def with_state(self, name):
        return self.where(lambda stack: any(frame.name == name for frame in stack))

    def whole(self):
        return self.where(lambda stack: not any(frame.name in GAPS for frame in stack))

    def share(self, *steps):
        return self.under(*steps).share_of(self)

    def share_of(self, other):
        assert other.seconds > 0, "there are no samples to take a share of"
        return self.seconds / other.seconds

    def __repr__(self):
        top = sorted(self.rows, key=lambda row: -row[1])[:6]
        lines = [f"{seconds:.3f} s " + ";".join(f"{f.name}:{f.line}" for f in stack[-12:]) for stack, seconds in top]
        return "\n".join([f"{self.seconds:.3f} s in all, mostly:", *lines])
