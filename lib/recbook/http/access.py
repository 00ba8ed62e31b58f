"""Access control for every server: cross-site requests, DNS rebinding and bearer tokens."""

import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

DOCUMENTATION_PATHS = ("/docs", "/redoc", "/openapi.json")


@dataclass(frozen=True)
class AccessPolicy:
    """The requests that a server accepts.

    Parameters
    ----------
    is_private : bool
        Whether clients that are not on loopback need `token`.
    token : str or None
        If set, the bearer token that every request needs.
    hosts : collection of str
        Lowercase Host names accepted on loopback, besides localhost and IP addresses. "*" accepts any name.
    stateful_paths : collection of str
        The paths whose GET changes state. They also refuse a browser navigation of unknown origin.
    is_published_on_loopback : bool
        Whether the server is in a container whose port is published on loopback only.
    """

    is_private: bool = False
    token: str | None = None
    hosts: Collection[str] = ()
    stateful_paths: Collection[str] = ()
    is_published_on_loopback: bool = False


@dataclass(eq=False)
class AccessMiddleware:
    """Apply `policy`, and refuse cross-site browser requests, on every route except the API documentation."""

    app: ASGIApp
    policy: AccessPolicy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._find_refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _find_refusal(self, scope: Scope) -> JSONResponse | None:
        headers, path = Headers(scope=scope), scope["path"].removeprefix(scope.get("root_path", ""))
        policy = self.policy
        if path in DOCUMENTATION_PATHS:
            return None
        if is_cross_site(headers, is_read_only=scope["method"] == "GET" and path not in policy.stateful_paths):
            return JSONResponse({"detail": "Cross-site browser requests are refused. In a browser, use /docs."}, 403)
        if policy.token:
            scheme, _, credentials = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(credentials.strip().encode(), policy.token.encode()):
                return None
            detail = "The token is missing or wrong. Send RECBOOK_TOKEN as 'Authorization: Bearer <token>'."
            return JSONResponse({"detail": detail}, 401, {"www-authenticate": "Bearer"})
        # An app cannot see its server's bind address, but it sees both ends of each connection.
        server_host, client_host = ((scope.get(end) or ("",))[0] for end in ("server", "client"))
        is_remote = is_remote_address(server_host) or is_remote_address(client_host)
        if is_remote and policy.is_private:
            return JSONResponse({"detail": "Off loopback the server must be started with RECBOOK_TOKEN set."}, 403)
        # DNS rebinding gives a web page a same-origin name for loopback, but the Host header still holds that name.
        # Only browsers are affected, so a public server accepts any name from other clients, such as a tunnel's.
        is_loopback = policy.is_published_on_loopback or not is_remote
        is_host_checked = is_loopback and (policy.is_private or is_browser(headers))
        if is_host_checked and not self._is_trusted_host(headers.get("host", ""), server_host):
            return JSONResponse({"detail": "On loopback the Host header must be localhost or an IP address."}, 400)
        return None

    def _is_trusted_host(self, host_header: str, server_host: str) -> bool:
        try:
            hostname = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        is_listed = hostname in ("localhost", server_host, *self.policy.hosts) or "*" in self.policy.hosts
        return is_listed or parse_address(hostname) is not None


def is_cross_site(headers: Headers, is_read_only: bool) -> bool:
    """Return whether a browser may have sent the request on behalf of another origin, or speculatively."""
    if "prefetch" in headers.get("sec-purpose", headers.get("purpose", "")):
        return True
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback URLs.
    if source_url := headers.get("origin") or headers.get("referer"):
        return source_url.partition("://")[2].partition("/")[0].lower() != headers.get("host", "").lower()
    # A page can suppress Referer, so its link or frame has the same headers as a typed URL.
    accepted_types = headers.get("accept", "")
    is_safe_navigation = is_read_only and "text/html" in accepted_types
    return accepted_types.startswith("image/") or (is_browser(headers) and not is_safe_navigation)


def is_browser(headers: Headers) -> bool:
    # PowerShell's User-Agent also starts with Mozilla, but it sends no Accept-Language.
    has_browser_agent = headers.get("user-agent", "").startswith("Mozilla/") and "accept-language" in headers
    return has_browser_agent or any(name in headers for name in ("sec-fetch-site", "origin", "referer"))


def parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_remote_address(host: str) -> bool:
    """Return whether `host` is an IP address outside loopback. Unix sockets and in-process clients have none."""
    address = parse_address(host)
    return address is not None and not address.is_loopback
