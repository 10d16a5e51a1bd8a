"""Warnings about the input. Objects with the same trouble share one line."""

MAX_LINES = 100


class Notes:
    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}
        # The objects that may make pods which the plan lacks, each with the reason.
        self.unread: dict[str, str] = {}

    def add(self, subject: str, text: str) -> None:
        self._subjects.setdefault(text, {})[subject] = None

    def add_unread(self, subject: str, reason: str) -> None:
        self.unread[subject] = reason

    def lines(self) -> tuple[str, ...]:
        lines = []
        for text, subjects in self._subjects.items():
            others = f" and {len(subjects) - 1:,} more" if len(subjects) > 1 else ""
            lines.append(f"{min(subjects)}{others}: {text}")
        lines.sort()
        lines[:0] = (
            f"{subject}: may make pods that are not in the plan: {reason}"
            for subject, reason in sorted(self.unread.items())
        )
        if len(lines) > MAX_LINES:
            lines[MAX_LINES:] = [f"{len(lines) - MAX_LINES:,} more warnings are left out"]
        return tuple(lines)
