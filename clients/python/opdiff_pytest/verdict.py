"""What a JSON report of opdiff says of one kernel."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple, Sequence, TypedDict

# The parts of schemas/report.schema.json that are read here.


class Result(TypedDict, total=False):
    name: str
    kernel: str
    case: str
    status: str
    reason: str
    repeat: str


class Finding(Result, total=False):
    cases: list[str]
    total: int
    smallest: str
    worst: Result
    failsWhen: str
    diagnosis: str
    savedAs: str


class Note(TypedDict, total=False):
    kind: str
    name: str
    text: str


class BackendRecord(TypedDict, total=False):
    name: str
    absent: str
    broken: bool
    required: bool


class Report(TypedDict):
    backends: list[BackendRecord]
    results: list[Result]
    findings: list[Finding]
    notes: list[Note]


class Run(NamedTuple):
    report: Report
    # The command that started opdiff, which need not be on PATH.
    opdiff: str
    remarks: list[str]


@dataclass(frozen=True)
class Kernel:
    op: str
    name: str | None

    def __str__(self) -> str:
        return self.op if self.name is None else f"{self.op}-{self.name}"

    def owns(self, result: Result) -> bool:
        return result["name"] == self.op and result.get("kernel", self.name) == self.name

    def starts(self, note: Note) -> bool:
        """A note on a named kernel starts with the name."""
        start = rf"(required, but absent: )?{re.escape(self.name or '')}: "
        return note.get("name") == self.op and re.match(start, note["text"]) is not None


class Verdict(NamedTuple):
    status: Literal["pass", "fail", "skip"]
    text: str = ""
    remarks: Sequence[str] = ()


def params_of(case: str | None) -> str | None:
    return case and case.partition(":")[2].replace(",", " ")


def describe(finding: Finding, title: str, opdiff: str) -> str:
    """As in the terminal, but the first line has the cause too: pytest's summary shows only that."""
    worst: Result = finding.get("worst", {})
    if worst.get("case") == finding["smallest"]:
        worst = {}
    facts = [
        ("smallest", params_of(finding["smallest"])),
        ("error" if finding["status"] == "error" else "wrong", finding["reason"]),
        ("worst", params_of(worst.get("case"))),
        ("wrong", worst.get("reason")),
        ("fails when", finding.get("failsWhen")),
        ("looks like", finding.get("diagnosis")),
        ("saved as", finding.get("savedAs")),
        ("repeat", opdiff + finding["repeat"][len("opdiff") :]),
    ]
    cause = (finding.get("diagnosis") or finding["reason"]).partition("\n")[0]
    headline = f"{title}: {len(finding['cases'])} of {finding['total']} cases: {cause}"
    return "\n".join([headline, *(f"  {label:12} {text}" for label, text in facts if text)])


def verdict_on(kernel: Kernel, batch: Sequence[Kernel], run: Run) -> Verdict:
    report = run.report
    backend = report["backends"][0]
    if "absent" in backend:
        state = "broken" if backend.get("broken") else "required, and absent" if backend.get("required") else "absent"
        text = f"{backend['name']} is {state}: {backend['absent']}"
        return Verdict("skip" if state == "absent" else "fail", text, run.remarks)

    title = f"{kernel.op} on {backend['name']}" + (f" ({kernel.name})" if kernel.name else "")
    results = [each for each in report["results"] if kernel.owns(each)]
    notes = [
        note
        for note in report["notes"]
        if note.get("name", kernel.op) == kernel.op
        and (kernel.starts(note) or not any(other.starts(note) for other in batch))
    ]
    skips = Counter(result["reason"] for result in results if result["status"] == "skip")

    failures = [describe(finding, title, run.opdiff) for finding in report["findings"] if kernel.owns(finding)]
    failed = [result for result in results if result["status"] in ("fail", "error")]
    if failed and not failures:
        failures = [f"{title}: {failed[0]['case']}: {failed[0]['reason']}"]
    failures += [f"{title} went unchecked: {note['text']}" for note in notes if note["kind"] == "unchecked"]
    if failures:
        return Verdict("fail", "\n\n".join(failures), run.remarks)

    if any(result["status"] == "pass" for result in results):
        remarks = [f"SKIP {count} of {title}: {reason}" for reason, count in skips.items()]
        for note in notes:
            remarks += [f"NOTE {title if 'name' in note else backend['name']}: {note['text']}"]
        return Verdict("pass", remarks=remarks + run.remarks)
    if lacks := [note["text"] for note in notes if note["kind"] == "absent"]:
        return Verdict("skip", f"{title}: {'; '.join(lacks)}", run.remarks)
    return Verdict("fail", f"no case of {title} ran: {'; '.join(skips) or 'the flags leave it none'}", run.remarks)
