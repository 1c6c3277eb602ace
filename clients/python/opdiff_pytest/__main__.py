"""`python -m opdiff_pytest FILE::TEST [--only=OP,OP] [pytest's options]` serves that test's backend to opdiff.

pytest itself imports the file, so packages, conftest.py and the `pythonpath` setting work as they did for the test.
"""

from __future__ import annotations

import os
import sys

# First, so that nothing that pytest prints gets among the frames.
from opdiff_client import Backend

# isort: split
import pytest


class Server:
    """A plugin that answers opdiff in place of running the tests."""

    def __init__(self, only: list[str] | None) -> None:
        self.only = only
        self.backend: Backend | None = None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.backend = getattr(getattr(item, "function", None), "backend", None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if self.backend is not None:
            session.config.pluginmanager.unregister(name="terminalreporter")
            kernels = self.backend._kernels
            self.backend._kernels = {op: kernels[op] for op in kernels if self.only is None or op in self.only}
            self.backend._answer_opdiff()
        return True


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    test, *options = sys.argv[1:]
    only = options.pop(0).partition("=")[2].split(",") if options and options[0].startswith("--only=") else None
    # A backend takes its default name from the main script.
    sys.argv = [test.partition("::")[0]]
    # Added options would start workers, or write the outer run's reports.
    os.environ.pop("PYTEST_ADDOPTS", None)
    server = Server(only)
    quiet = ["-qq", "--capture=no", "--disable-warnings", "--tb=short"]
    status = pytest.main([test, "-o", "addopts=", *quiet, *options], plugins=[server])
    if server.backend is None and status == pytest.ExitCode.OK:
        sys.exit(f"{test} is not the result of backend.pytest()")
    return status


sys.exit(main())
