"""`Backend.pytest`: a test for each kernel, whose verdict comes from a run of opdiff."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Iterator, NoReturn, Sequence

import pytest

from .command import NoReport, run_opdiff
from .verdict import Kernel, Verdict, verdict_on

if TYPE_CHECKING:
    from opdiff_client import Backend

OWN_FLAGS = ("--against", "--backend", "--json", "--kernel", "--watch")
NO_KERNELS = "this backend has no kernels: add one with backend.check(...) or @backend.op"


@dataclass
class Kernels:
    """A backend's kernels when pytest collects them, so that those added after the call get tests too."""

    backend: Backend

    def __iter__(self) -> Iterator[Kernel | None]:
        # pytest would skip a test that has no parameters.
        yield from [Kernel(*names) for names in self.backend._kernel_names()] or (None,)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, kernel: object) -> bool:
        return any(each == kernel for each in self)


class Runs:
    """Starting opdiff and torch takes seconds, so the first test runs every kernel that pytest has selected."""

    def __init__(self, backend: Backend, flags: Sequence[str]) -> None:
        self.backend = backend
        self.flags = flags
        self.verdicts: dict[Kernel, Verdict] = {}

    def verdict(self, item: pytest.Function, kernel: Kernel) -> Verdict:
        if kernel not in self.verdicts:
            self.run(item, self.batch_of(kernel, selected_with(item)))
        # A test that is run again gets a new run.
        return self.verdicts.pop(kernel)

    def batch_of(self, kernel: Kernel, selected: list[Kernel]) -> list[Kernel]:
        """One run takes whole ops, or else the kernels of one name."""
        partial = self.partial_ops(selected)
        if kernel.op in partial:
            return [each for each in selected if each.op in partial and each.name == kernel.name]
        return [each for each in selected if each.op not in partial]

    def partial_ops(self, kernels: list[Kernel]) -> set[str]:
        left_out = {op for op, name in self.backend._kernel_names() if Kernel(op, name) not in kernels}
        return left_out & {kernel.op for kernel in kernels}

    def run(self, item: pytest.Function, batch: list[Kernel]) -> None:
        ops = list(dict.fromkeys(kernel.op for kernel in batch))
        is_all = all(op in ops for op, _ in self.backend._kernel_names())
        picked = [f"--kernel={batch[0].name or batch[0].op}"] if self.partial_ops(batch) else []
        try:
            run = run_opdiff(item, [] if is_all else ops, [*ops, *picked, *self.flags])
        except NoReport as problem:
            # One bad op ends a whole run, so the others get another.
            culprit = first_named(ops, str(problem))
            others = [kernel for kernel in batch if culprit not in (None, kernel.op)]
            self.verdicts.update(dict.fromkeys(batch, Verdict("fail", str(problem))))
            if others:
                self.run(item, others)
        else:
            self.verdicts.update({kernel: verdict_on(kernel, batch, run) for kernel in batch})


def first_named(ops: Sequence[str], message: str) -> str | None:
    return next((word for word in re.findall(r"\w+", message) if word in ops), None)


def selected_with(item: pytest.Function) -> list[Kernel]:
    """The kernels of this test and of those like it that are still to come."""
    # A worker of pytest-xdist does not know which tests it will get.
    items = [item] if hasattr(item.config, "workerinput") else item.session.items[item.session.items.index(item) :]
    alike = [each for each in items if isinstance(each, pytest.Function) and each.function is item.function]
    kernels = [each.callspec.params["kernel"] for each in alike]
    return [kernel for kernel in kernels if isinstance(kernel, Kernel)]


class Remarks:
    """A plugin that shows what went unchecked in tests that passed, whose output pytest hides."""

    NAME = "opdiff-remarks"

    def __init__(self) -> None:
        self.lines: list[str] = []

    @classmethod
    def add(cls, config: pytest.Config, lines: Sequence[str]) -> None:
        remarks = config.pluginmanager.get_plugin(cls.NAME)
        if remarks is None:
            config.pluginmanager.register(remarks := cls(), cls.NAME)
        remarks.lines += [line for line in lines if line not in remarks.lines]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.lines:
            terminalreporter.section("opdiff")
            terminalreporter.line("\n".join(self.lines))


def tests_of(backend: Backend, flags: Sequence[str]) -> Callable[..., None]:
    flags = [*flags, *shlex.split(os.environ.get("OPDIFF_FLAGS", ""))]
    for flag in flags:
        if flag.split("=")[0] in OWN_FLAGS:
            raise ValueError(f"backend.pytest() cannot pass on {flag}: use -k, or `opdiff run` itself")
    runs = Runs(backend, flags)

    @pytest.mark.parametrize("kernel", Kernels(backend), ids=str)
    def test(request: pytest.FixtureRequest, kernel: Kernel | None) -> None:
        verdict = Verdict("fail", NO_KERNELS) if kernel is None else runs.verdict(request.node, kernel)
        Remarks.add(request.config, verdict.remarks)
        if verdict.status == "fail":
            pytest.fail(verdict.text, pytrace=False)
        if verdict.status == "skip":
            Remarks.add(request.config, [f"SKIP {verdict.text}"])
            pytest.skip(verdict.text)

    # `__test__` has it collected under any name.
    vars(test).update(__test__=True, backend=backend)
    return test


def skip_module(reason: str) -> NoReturn:
    """`opdiff_client.absent`, in a file that pytest imports."""
    if os.environ.get("OPDIFF_REQUIRE") == "1":
        pytest.fail(f"required, but absent: {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)
