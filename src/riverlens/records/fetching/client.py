"""The pages of one answer over HTTP, with retries and limits. No message here shows an address."""

import json
import logging
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from functools import cache

import httpx
import tenacity

from riverlens.common.words import printable
from riverlens.errors import InputError
from riverlens.records.limits import LARGEST_ANSWER_BYTES, MOST_PAGES

_ATTEMPTS = 3
_MOST_REDIRECTS = 5
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_REASON = 200
_READ_FOR_A_REASON = 20_000
_WORTH_REPEATING = frozenset({408, 429, 500, 502, 503, 504})

# httpx logs whole addresses and headers, keys included, for any program that asks for detail.
_is_fetching = ContextVar("is_fetching", default=False)
for _name in ("httpx", "httpcore.http11", "httpcore.connection", "httpcore.proxy"):
    logging.getLogger(_name).addFilter(lambda record: not _is_fetching.get())


class _PassingError(InputError):
    """A failure that another attempt may not meet. The server may have asked for a `pause`."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


class _RefusalError(InputError):
    """An answer of "no", whose `body` may say why, and may echo a key."""

    def __init__(self, message: str, body: bytes) -> None:
        super().__init__(message)
        self.body = body


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Those that the environment names, or else the usual ones and the system's."""
    try:
        context = httpx.create_ssl_context()
    except OSError:
        raise InputError(
            f"the certificates in {file or folder} cannot be read. Correct or unset "
            f"{'SSL_CERT_FILE' if file else 'SSL_CERT_DIR'}"
        ) from None
    if not (file or folder):
        context.load_default_certs()
    return context


def _client() -> httpx.Client:
    context = _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    try:
        return httpx.Client(verify=context, headers={"User-Agent": "riverlens"})
    except ImportError:
        raise InputError(
            'the environment names a SOCKS proxy, which needs: pip install "httpx[socks]"'
        ) from None
    except (ValueError, httpx.InvalidURL):
        raise InputError(
            "the environment's proxy is not understood. Correct ALL_PROXY, HTTP_PROXY or "
            "HTTPS_PROXY to an address like http://proxy:3128"
        ) from None


def pages(
    url: str, headers: dict[str, str], seconds: float, conceal: Callable[[bytes], bytes]
) -> Iterator[bytes]:
    """Each page's body. A page has `seconds` for all its attempts. `conceal` cleans a refusal."""
    token = _is_fetching.set(True)
    try:
        with _client() as client:
            yield from _follow(client, httpx.URL(url), headers, seconds)
    except _RefusalError as error:
        reason = in_brief(conceal(error.body))
        raise InputError(f"{error}: {reason}" if reason else str(error)) from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise InputError(f"it cannot be asked or understood ({type(error).__name__})") from None
    finally:
        _is_fetching.reset(token)


def in_brief(body: bytes) -> str:
    """The opening words of a server's message, without markup or an echoed login."""
    text = re.sub(r"(?is)<(style|script).*?</\1>|<[^>]*>", " ", body.decode(errors="replace"))
    text = re.sub(r"Basic [\w+/=\\]{8,}", "Basic ...", text)
    return printable(" ".join(text.split())[:_LONGEST_REASON])


def _follow(
    client: httpx.Client, first: httpx.URL, headers: dict[str, str], seconds: float
) -> Iterator[bytes]:
    url = first
    seen = {first}
    room = LARGEST_ANSWER_BYTES
    while True:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            wait=_pause,
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(seconds),
            reraise=True,
        )
        response, body = retrying(_get, client, url, first, headers, time.time() + seconds, room)
        room -= len(body)
        yield body
        if not (link := _next_link(response, body)):
            return
        url = response.url.join(link)
        if url.host != response.url.host:
            raise InputError("its next page is on another host, which is not followed")
        # Links leave out keys, and a service behind a proxy may not know that it speaks HTTPS.
        if url.host == first.host:
            url = url.copy_with(scheme=first.scheme, port=first.port, userinfo=first.userinfo)
            keys = {k: v for k, v in first.params.items() if _is_key(k) and k not in url.params}
            url = url.copy_merge_params(keys) if keys else url
        if url in seen or len(seen) >= MOST_PAGES:
            raise InputError(f"its pages go round in a circle, or number over {MOST_PAGES:,}")
        seen.add(url)


def _is_key(parameter: str) -> bool:
    return parameter.lower().endswith(("key", "token"))


def _pause(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "pause", 0)
    return max(asked, _FIRST_PAUSE_SECONDS * state.attempt_number)


def _get(
    client: httpx.Client,
    url: httpx.URL,
    home: httpx.URL,
    headers: dict[str, str],
    deadline: float,
    room: int,
) -> tuple[httpx.Response, bytes]:
    """Redirects are followed here, since httpx would hand a key's header to any host."""
    try:
        for _ in range(_MOST_REDIRECTS + 1):
            is_upgrade = (home.scheme, url.scheme, url.port) == ("http", "https", None)
            is_same = (url.scheme, url.port) == (home.scheme, home.port)
            sent = headers if url.host == home.host and (is_same or is_upgrade) else {}
            wait = max(deadline - time.time(), 0.01)
            with client.stream("GET", url, headers=sent, timeout=wait) as response:
                if response.next_request is None:
                    _check_status(response)
                    return response, _body(response, deadline, room)
                url = response.next_request.url
    except httpx.TimeoutException:
        raise _PassingError("it did not answer in time") from None
    except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
        cause = "it cannot be reached, or broke off"
        if "CERTIFICATE" in str(error):
            cause = "its certificate is not trusted (name your own in SSL_CERT_FILE)"
        raise _PassingError(cause) from None
    raise InputError("it redirects without end")


def _check_status(response: httpx.Response) -> None:
    code = response.status_code
    words = f"it answered {code} {httpx.codes.get_reason_phrase(code)}".strip()
    if code in _WORTH_REPEATING:
        raise _PassingError(words, _seconds_until(response.headers.get("Retry-After", "")))
    if not response.is_success:
        body = b""
        with suppress(httpx.HTTPError):
            body = next(response.iter_bytes(_READ_FOR_A_REASON), b"")
        # A key that is cut in two could not be recognised.
        raise _RefusalError(words, body if len(body) < _READ_FOR_A_REASON else b"")


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds, or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _body(response: httpx.Response, deadline: float, room: int) -> bytes:
    body = bytearray()
    for piece in response.iter_bytes():
        body += piece
        if len(body) > room:
            raise InputError(
                f"its answer is over the limit of {LARGEST_ANSWER_BYTES:,} bytes; ask for less "
                "with {start}, {end} and span"
            )
        if time.time() > deadline:
            raise _PassingError("it did not answer in time")
    return bytes(body)


def _next_link(response: httpx.Response, body: bytes) -> str | None:
    """From a Link header (RFC 8288), the `links` of an OGC API, or a field `next`."""
    link = response.links.get("next", {}).get("url")
    if not link and b'"next"' in body:
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            document = json.loads(body)
            # An OGC API may go on offering pages after the last feature.
            if document.get("features") == [] or document.get("data") == []:
                return None
            if not (link := document.get("next")):
                links = document.get("links", ())
                link = next((to.get("href") for to in links if to.get("rel") == "next"), None)
    return link if isinstance(link, str) else None
