"""What depends on how and where riverlens is installed."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace

import pytest

from riverlens import InputError
from riverlens.common import extras, files
from riverlens.numerics import compiling

ROOT = Path(__file__).parents[2]
# Prints what a kernel gives, and how often Numba found it compiled.
KERNEL = """
import os
from riverlens.numerics import compiling
compiling._installation = lambda: os.environ["MARK"]
from helper import offset

@compiling.compiled()
def kernel():
    return offset()

print(kernel(), kernel.stats.cache_hits.total())
"""
HELPER = "import numba.extending\n@numba.extending.register_jitable\ndef offset(): return {}\n"


def run_kernel(folder, offset=1, mark="", **variables):
    (folder / "helper.py").write_text(HELPER.format(offset), encoding="utf-8")
    if not (script := folder / "kernel.py").exists():
        script.write_text(KERNEL, encoding="utf-8")
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "MARK": mark} | variables
    command = [sys.executable, "-B", script]
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    return [*map(int, done.stdout.split())], done.stderr.decode()


def test_an_upgrade_compiles_a_kernel_whose_helper_changed(tmp_path):
    assert run_kernel(tmp_path, 1, "_old")[0] == [1, 0]
    assert run_kernel(tmp_path, 2, "_new")[0] == [2, 0]


def test_the_mark_follows_the_installed_source(monkeypatch):
    def mark(record):
        installed = SimpleNamespace(read_text=lambda name: record)
        monkeypatch.setattr(compiling, "distribution", lambda name: installed)
        return compiling._installation.__wrapped__()

    assert mark("riverlens/a.py,sha256=x,1") != mark("riverlens/a.py,sha256=y,1")
    assert mark("_riverlens.pth,sha256=x,1\nriverlens-1.dist-info/RECORD,,") == ""


@pytest.mark.skipif(sys.platform == "win32", reason="every Windows account has a cache folder")
def test_with_nowhere_else_to_write_kernels_are_kept_in_a_private_folder(tmp_path):
    # Permissions do not stop root, but a file in a folder's place does.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    home = str(tmp_path / "home")
    homeless = {"HOME": home, "XDG_CACHE_HOME": home, "TMPDIR": str(tmp_path)}
    assert run_kernel(tmp_path, **homeless) == ([1, 0], "")
    assert run_kernel(tmp_path, **homeless) == ([1, 1], "")

    (tmp_path / f"riverlens-{os.geteuid()}").chmod(0o777)
    printed, warning = run_kernel(tmp_path, **homeless)
    assert printed == [1, 0]
    assert "NUMBA_CACHE_DIR" in warning


def test_every_import_is_declared_and_every_extra_is_checked_whole():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

    def names(requirements):
        return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}

    providers = packages_distributions() | {"distributed": ["dask"]}
    declared = names(project["dependencies"]) | {"riverlens"}
    for extra, modules in extras._MODULES.items():
        own = names(project["optional-dependencies"][extra])
        assert names(providers[module][0] for module in modules) == own
        declared |= own
    imported = {
        name.partition(".")[0]
        for path in (ROOT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if hasattr(node, "module") else [a.name for a in node.names])
    } - {*sys.stdlib_module_names, "riverlens"}
    assert names(providers[module][0] for module in imported) <= declared


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": ROOT.as_uri(), "dir_info": {}}, f'"{ROOT}[lstm]"'),
        ({"url": ROOT.as_uri(), "dir_info": {"editable": True}}, f'-e "{ROOT}[lstm]"'),
        ({"url": (ROOT / "deleted.whl").as_uri()}, '"PATH/TO/riverlens[lstm]"'),
        ({"url": "https://example.org/r.whl"}, '"riverlens[lstm] @ https://example.org/r.whl"'),
        (
            {"url": "https://example.org/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            '"riverlens[lstm] @ git+https://example.org/r@abc"',
        ),
    ],
)
def test_an_extra_is_installed_as_riverlens_was(origin, requirement, monkeypatch):
    installed = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(extras, "distribution", lambda name: installed)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError) as refusal:
        extras.require_extra("lstm", "This")
    assert sys.executable in str(refusal.value)
    assert str(refusal.value).endswith(f" -m pip install {requirement}")


def test_a_file_that_windows_holds_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, os.replace

    def held(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(files, "_PAUSE_SECONDS", (0, 0))
    monkeypatch.setattr(os, "replace", held)
    files.write_atomically(tmp_path / "river.html", "new")
    refusals += [PermissionError()] * 3
    with pytest.raises(InputError, match="close the program that holds it"):
        files.write_atomically(tmp_path / "river.html", "newer")
    assert (tmp_path / "river.html").read_bytes() == b"new"
