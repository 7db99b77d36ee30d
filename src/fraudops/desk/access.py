"""Who may use the desk, and from where."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import unquote, urlsplit

from starlette.requests import Request

from fraudops.desk.verdicts import checked_name
from fraudops.errors import InputError
from fraudops.serving.app import is_loopback

COOKIE = "investigator"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FORWARDED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


@dataclass(frozen=True)
class Access:
    """On loopback, a name is enough. Otherwise a proxy signs people in, and names them."""

    user_header: str | None = None
    proxies: tuple[IPv4Network | IPv6Network, ...] = ()

    @classmethod
    def of(cls, host: str, user_header: str | None, proxy: str | None) -> Self:
        """`proxy` lists addresses or networks, with commas between."""
        if not (user_header or proxy) and is_loopback(host):
            return cls()
        if not (user_header and proxy):
            raise InputError(
                "Beyond loopback, the desk needs a proxy that signs people in. Give its address "
                "with --proxy, and the header in which it names them with --user-header."
            )
        try:
            networks = tuple(ip_network(part.strip()) for part in proxy.split(","))
        except ValueError:
            raise InputError("Write --proxy like 10.0.0.5, or 10.0.0.0/28.") from None
        if any(network.prefixlen == 0 for network in networks):
            raise InputError("--proxy can't be every address: anyone could then claim any name.")
        return cls(user_header, networks)

    def objection(self, request: Request) -> str | None:
        """Why the request is refused, if it is."""
        headers = request.headers
        if self.user_header:
            peer = request.client and ip_address(request.client.host)
            if not (peer and any(peer in network for network in self.proxies)):
                return "The desk answers only its proxy."
            if not self.investigator(request):
                return "The proxy didn't say who is signed in."
        elif any(name in headers for name in _FORWARDED):
            return "Behind a proxy, the desk needs --proxy and --user-header."
        elif not _names_loopback(headers.get("host", "")):  # or another site could borrow its name
            return "The Host header is not this machine's."
        if _is_from_elsewhere(request) and not _follows_a_link(request):
            return "Other sites can't use the desk."
        return None

    def investigator(self, request: Request) -> str | None:
        try:
            if not self.user_header:
                return checked_name(unquote(request.cookies.get(COOKIE, "")))
            # With two, one may be the client's own.
            (name,) = request.headers.getlist(self.user_header)
            return checked_name(name.encode("latin-1").decode())
        except InputError, ValueError:
            return None


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _is_from_elsewhere(request: Request) -> bool:
    """Browsers say so in one of two headers. Another port of the same host is elsewhere too."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _follows_a_link(request: Request) -> bool:
    """That is harmless, as no GET changes anything."""
    return request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
