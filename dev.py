"""Set up a virtual environment in .venv, and run the demo, the checks or the benchmarks in it.

python dev.py demo
python dev.py quick
python dev.py check
python dev.py benchmark [NAME...]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def call(program: str, *arguments: str) -> None:
    if status := subprocess.call([SCRIPTS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(requirement: str) -> None:
    """Install once for each state of pyproject.toml."""
    stamp, wanted = ENVIRONMENT / f"installed {requirement}.toml", ROOT / "pyproject.toml"
    if stamp.exists() and stamp.read_bytes() == wanted.read_bytes():
        return
    print("Installing into .venv. The first time takes a few minutes.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    call("python", "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", requirement)
    shutil.copyfile(wanted, stamp)


def demo(*arguments: str) -> None:
    install(".")
    call("riverlens", "demo", *arguments)


def pytest(*arguments: str) -> None:
    workers = "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"
    call("pytest", *workers, "--durations=15", *arguments)


def quick(*arguments: str) -> None:
    install(".[dev]")
    pytest("--quick", *arguments)


def check(*arguments: str) -> None:
    install(".[dev]")
    call("ruff", "check", ".")
    call("ruff", "format", "--check", ".")
    call("mypy")
    call("lint-imports")
    if not any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
        # If this fails too, the tests of the report's pages skip and say why.
        subprocess.call([SCRIPTS / "playwright", "install", "chromium"])
    pytest(*arguments)


def benchmark(*arguments: str) -> None:
    install(".[dev]")
    call("python", "-m", "benchmarks", *arguments)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (demo, quick, check, benchmark)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    # The Python that comes with macOS is too old, and .venv would stay tied to it.
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"riverlens needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    commands[sys.argv[1]](*sys.argv[2:])
