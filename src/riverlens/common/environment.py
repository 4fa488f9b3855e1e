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
    """With each variable's value, which is percent-encoded in a URL's query, user or password."""

    def value(match: re.Match[str]) -> str:
        if not (found := os.environ.get(match[1], "").strip()):
            raise InputError(f"{match[1]} is not set in the environment")
        before = text[: match.start()]
        after = text[match.end() :]
        is_login = re.search("://[^/?]*$", before) and re.match("[^/?]*@", after)
        return quote(found, safe="") if "?" in before or is_login else found

    return _VARIABLE.sub(value, text)


def conceal(content: bytes, template: str, *, is_prose: bool = False) -> bytes:
    """With the names of the template's variables wherever a server has echoed their values.

    In prose, which holds no readings, short values and the parts of a long one go too.
    """
    for name in _VARIABLE.findall(template):
        value = os.environ.get(name, "").strip()
        parts = [value] if len(value) >= (1 if is_prose else _SHORTEST_KEY) else []
        if is_prose:
            parts += re.findall(rf"[^/?&=:@ ]{{{_SHORTEST_KEY},}}", value)
        for part in parts:
            content = re.sub(
                "".join(map(_spellings, part)).encode(), b"${%b}" % name.encode(), content
            )
    return content


def _spellings(character: str) -> str:
    """A pattern for a character as it is, and as URLs, JSON, XML and HTML escape it."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    escapes = rf"{percent}|\\u{code:04x}|&#0*{code};|&#x0*{code:x};|&[a-z]+;"
    plus = "|[+]" if character == " " else ""
    return rf"(?:(?i:{escapes})|\\?{re.escape(character)}{plus})"
