"""The findings, a line each as they come, and the exit status that they add up to."""

from collections import Counter
from collections.abc import Iterable

from tenon.cli.exits import UNREACHABLE
from tenon.cli.output import printable
from tenon.provider import Line, Verdict

FAULTY = 1


def print_report(lines: Iterable[Line]) -> int:
    counts = Counter[Verdict]()
    for subject, finding in lines:
        counts[finding.verdict] += 1
        print(f"{finding.verdict:<4}  {printable(subject)}: {printable(finding.text)}", flush=True)
        if finding.remedy:
            print(f"      -> {printable(finding.remedy)}", flush=True)
    print(f"\n{', '.join(f'{counts[verdict]} {verdict}' for verdict in Verdict if counts[verdict])}")
    return UNREACHABLE if counts[Verdict.DOWN] else FAULTY if counts[Verdict.FAIL] else 0
