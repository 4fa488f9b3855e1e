"""Who may act at the desk, and what a request to do so must look like."""

import json
import os
import secrets
from dataclasses import fields, replace
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from riverlens.desk.act import Act
from riverlens.errors import InputError

_LARGEST_BYTES = 50_000
_SHORTEST_TOKEN = 16
_LISTS = ("words", "texts")


class RefusedError(InputError):
    """The request may not act."""


class Access:
    """The right to act: of the user whom a proxy names in the `user_header`, or by a `token`."""

    def __init__(self, user_header: str | None) -> None:
        self.user_header = user_header
        given = os.environ.get("RIVERLENS_TOKEN", "")
        self.is_given = bool(given)
        self.token = given or secrets.token_urlsafe(24)
        if len(self.token) < _SHORTEST_TOKEN:
            raise InputError(f"RIVERLENS_TOKEN needs {_SHORTEST_TOKEN} characters or more.")

    def sign_in(self, request: Request) -> Response:
        """Move the token from the address into a cookie, which no other site's request carries."""
        if self.user_header or not self._is_token(request.query_params["token"]):
            raise RefusedError("That token is not this server's. Use the address that it printed.")
        response = RedirectResponse("./", 303)
        is_secure = request.url.scheme == "https"
        response.set_cookie(
            _cookie(request), self.token, secure=is_secure, httponly=True, samesite="strict"
        )
        return response

    async def read_act(self, request: Request) -> tuple[str, Act]:
        """The act, and the id that a repeat of the request has too."""
        # Another site's page can send JSON only after a preflight, which is never granted.
        is_json = request.headers.get("Content-Type", "").partition(";")[0] == "application/json"
        if not is_json or _is_cross_site(request):
            raise RefusedError("Only the desk's own page may act.")
        user = self._user(request)
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_BYTES:
                raise InputError("That request is too long.")
        try:
            given = json.loads(body)
            names = (field.name for field in fields(Act) if field.name in given)
            act = Act(**{name: _checked(name, given[name]) for name in names})
            id = _checked("id", given.get("id") or secrets.token_hex())
            return id, replace(act, by=user or act.by)
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise InputError("That request is no act of the desk.") from None

    def _user(self, request: Request) -> str:
        """The signed-in user's name. With a token it is empty, and people give their own."""
        if self.user_header:
            if not (user := request.headers.get(self.user_header, "").strip()):
                raise RefusedError("You are not signed in, so nothing was done.")
            return user.encode("latin-1").decode(errors="replace")
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not any(map(self._is_token, (request.cookies.get(_cookie(request), ""), bearer))):
            raise RefusedError(
                "Nothing was done. Open the address with the token that was printed."
            )
        return ""

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())


def _is_cross_site(request: Request) -> bool:
    """Browsers say so only over TLS or on localhost. Elsewhere they name the page's origin."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")


def _cookie(request: Request) -> str:
    """Servers on one host share their cookies."""
    return f"riverlens-{request.url.port or 0}"


def _checked(name: str, given: Any) -> Any:
    parts = given if name in _LISTS and isinstance(given, list) else [given]
    if (parts is given) != (name in _LISTS) or not all(isinstance(part, str) for part in parts):
        raise TypeError(name)
    "".join(parts).encode()  # JSON can spell half a character, which no log can keep.
    return tuple(parts) if name in _LISTS else given
