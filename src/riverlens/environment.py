"""Keys and passwords, which a study names as `${NAME}` and only the environment holds."""

import os
import re
from urllib.parse import quote

from riverlens.errors import InputError

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SECRET_NAME = r"[\w+:-]*(?:api[_-]?key|token|secret|passw(?:or)?d|signature)|key|pass|sig|auth"
_PASSWORD = re.compile(r"^[^/]*//[^/?@:]*:([^/?]+)@")
_SECRET_PARAMETER = re.compile(rf"(?i)[?&]({_SECRET_NAME}|\+authorization)=([^&]+)")
_SECRET_HEADER = re.compile(rf"(?i){_SECRET_NAME}|[\w-]*(?:authorization|cookie|-key)")
# A shorter value could occur among readings by chance.
_SHORTEST_KEY = 8


def names_variable(text: str) -> bool:
    return bool(_VARIABLE.search(text))


def refuse_secrets(url: str) -> None:
    """A study is copied into its run folder, so it must not spell out a key or a password."""
    found = [("a password", value) for value in _PASSWORD.findall(url)]
    for what, value in (*found, *_SECRET_PARAMETER.findall(url)):
        if not names_variable(value):
            raise spelled_out(what)


def refuse_secret_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if _SECRET_HEADER.fullmatch(name) and not names_variable(value):
            raise spelled_out(name)
    return headers


def spelled_out(what: str) -> InputError:
    return InputError(
        f"{what} is spelled out, and would be copied into the run folder. Write ${{NAME}} in its "
        "place, and set NAME in the environment."
    )


def expand(text: str) -> str:
    """With each variable's value, which is percent-encoded in a URL's query or password."""

    def value(match: re.Match[str]) -> str:
        if not (found := os.environ.get(match[1], "").strip()):
            raise InputError(f"{match[1]} is not set in the environment")
        is_part = "?" in text[: match.start()] or text[match.end() :].startswith("@")
        return quote(found, safe="") if is_part else found

    return _VARIABLE.sub(value, text)


def conceal(content: bytes, template: str) -> bytes:
    """With the names of the template's variables wherever a server has echoed their values."""
    for name in _VARIABLE.findall(template):
        if len(value := os.environ.get(name, "").strip()) >= _SHORTEST_KEY:
            for spelling in (value, quote(value, safe=""), quote(value)):
                content = content.replace(spelling.encode(), f"${{{name}}}".encode())
    return content
