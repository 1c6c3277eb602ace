"""Finding opdiff, and running it on the backend of a test."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Iterator, Sequence
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from .verdict import Run

DISTRIBUTION = "opdiff-client"
NO_OPDIFF = (
    "opdiff was not found in node_modules/.bin, around the Python client or on PATH. Install it in this project with "
    "npm, or set OPDIFF_BIN to its command or its dist/cli.js. A checkout of opdiff needs `npm ci` first"
)
NO_NODE = "opdiff needs Node.js 20.19 or later, and there is no `node` on PATH. Install it: conda-forge has `nodejs`"


class NoReport(Exception):
    """opdiff is missing, or ended without a report. The message is for the user."""


def installed_client() -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=DISTRIBUTION)), None)


def client_folders() -> Iterator[Path]:
    """Where the client lies, and where pip installed it from."""
    yield Path(__file__).resolve().parents[1]
    installed = installed_client()
    origin = installed and installed.read_text("direct_url.json")
    if origin and (url := urlparse(json.loads(origin)["url"])).scheme == "file":
        yield Path(url2pathname(url.path))


def find_program(test_file: Path, cwd: Path) -> str:
    if named := os.environ.get("OPDIFF_BIN"):
        program = str(cwd / named) if (cwd / named).is_file() else shutil.which(named)
        if program is None:
            raise NoReport(f"OPDIFF_BIN is {named}, which is no file or command. Correct it, or unset it")
        return program
    for folder in (*test_file.parents, cwd, *cwd.parents):
        if program := shutil.which(str(folder / "node_modules" / ".bin" / "opdiff")):
            return program
    for client in client_folders():
        if client.parts[-2:] == ("clients", "python") and (cli := client.parents[1] / "dist" / "cli.js").is_file():
            return str(cli)
    if program := shutil.which("opdiff"):
        return program
    raise NoReport(NO_OPDIFF)


def find_opdiff(test_file: Path, cwd: Path) -> list[str]:
    """The words that start opdiff."""
    program = find_program(test_file, cwd)
    if shutil.which("node") is None:
        raise NoReport(NO_NODE)
    return ["node", program] if program.endswith(".js") else [program]


def backend_command(item: pytest.Function, only: Sequence[str]) -> str:
    """The command that serves this test's backend. It has those of pytest's options that change an import."""
    config = item.config
    path = os.path.relpath(item.path, config.invocation_params.dir)
    words = [sys.executable, "-m", "opdiff_pytest", f"{path}::{item.originalname}"]
    words += [f"--only={','.join(only)}"] if only else []
    if config.option.importmode != "prepend":
        words += [f"--import-mode={config.option.importmode}"]
    for flag, value in ("-c", config.option.inifilename), ("--rootdir", config.option.rootdir):
        words += [flag, value] if value else []
    for flag, values in ("-o", config.option.override_ini), ("-p", config.option.plugins):
        words += [word for value in values or [] for word in (flag, value)]
    return shlex.join(words)


def version_remarks(opdiff_version: str) -> list[str]:
    installed = installed_client()
    if installed is None or installed.version == opdiff_version:
        return []
    used = f"opdiff {opdiff_version} ran the kernels with its own Python client"
    return [f"NOTE {used}, but pip has {DISTRIBUTION} {installed.version}. Install that opdiff's clients/python"]


def run_opdiff(item: pytest.Function, only: Sequence[str], arguments: Sequence[str]) -> Run:
    """`only` hides the other ops from opdiff, which would trace their references too."""
    cwd = item.config.invocation_params.dir
    opdiff = find_opdiff(item.path, cwd)
    serving = backend_command(item, only)
    with tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        file = Path(folder, "report.json")
        command = [*opdiff, "run", "--backend", f"exec:{serving}", "--json", str(file), *arguments]
        try:
            done = subprocess.run(
                command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
            )
        except OSError as error:
            raise NoReport(f"cannot start {shlex.join(opdiff)}: {error.strerror}") from None
        # pytest shows what the kernels printed with the failure.
        printed = done.stderr.replace(f"exec:{serving}", item.path.name).replace(f"[{serving}] ", "")
        sys.stderr.write(printed)
        # Any other status says that the run itself went wrong, whatever it has written.
        if done.returncode not in (0, 1, 3) or not file.exists():
            said = re.split(r"^error: ", printed, maxsplit=1, flags=re.MULTILINE)[-1].strip()
            raise NoReport(said or f"{shlex.join(opdiff)} ended with status {done.returncode}, and gave no report")
        report = json.loads(file.read_text(encoding="utf-8"))
    return Run(report, shlex.join(opdiff), version_remarks(report["versions"]["opdiff"]))
