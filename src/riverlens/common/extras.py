"""One line, with the install command, where an optional part is missing."""

import json
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from riverlens.errors import InputError

Extra = Literal["cluster", "lstm", "radar", "serve", "shap"]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "cluster": ("distributed",),
    "lstm": ("torch", "captum", "safetensors"),
    "radar": (
        "eccodes",
        "h5py",
        "matplotlib",
        "pyogrio",
        "pyproj",
        "rasterio",
        "wradlib",
        "xradar",
        "zarr",
    ),
    "serve": ("apprise", "prometheus_client", "starlette", "uvicorn"),
    "shap": ("matplotlib", "shap"),
}


def require_extra(extra: Extra, what: str) -> None:
    """Refuse `what`, like "A scheduler", unless the extra is installed. Imports nothing."""
    if not all(map(find_spec, _MODULES[extra])):
        # By its path, since a bare "pip" belongs to whichever environment is active.
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        raise InputError(
            f"{what} needs an extra. Install it with: {python} -m pip install {_requirement(extra)}"
        )


def _requirement(extra: Extra) -> str:
    """From where, and as, pip took riverlens, since no index has it."""
    from urllib.request import url2pathname

    origin = json.loads(distribution("riverlens").read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        return f'"riverlens[{extra}] @ {vcs["vcs"]}+{url}@{vcs["commit_id"]}"'
    if url and not url.startswith("file:"):
        return f'"riverlens[{extra}] @ {url}"'
    parts = urlsplit(url)
    path = Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))
    place = path if url and path.exists() else "PATH/TO/riverlens"
    option = "-e " if origin.get("dir_info", {}).get("editable") else ""
    return f'{option}"{place}[{extra}]"'
