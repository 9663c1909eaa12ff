"""The HTTP proxy that holds one container to its allowlist. It runs in the driver."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import ipaddress
import re
import socket

from agentcompass.api import Destination, NetworkPolicy, in_thread, log
from agentcompass_docker.tunnels import Tunnel

MAX_HEAD = 2**16
MAX_LOGGED = 200
CONNECT_SECONDS = 30
_CHUNK = 2**16

_CONNECT = re.compile(rb"CONNECT ([!-~]+) HTTP/1\.[01]")
_PLAIN = re.compile(
    rb"([A-Z]+) (?i:http)://(?:[^/?#@ ]*@)?([^/?#@ ]+)([/?][!-\xff]*)? (HTTP/1\.[01])"
)
_FOR_THIS_HOP = (b"host:", b"connection:", b"keep-alive:", b"proxy-")


class _Refused(Exception):
    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Proxy:
    def __init__(self, policy: NetworkPolicy, context: contextvars.Context) -> None:
        """`context` is the attempt's, whose log gets the refusals."""
        self._policy = policy
        self._context = context
        self._logged: dict[str, list[Destination]] = {}

    async def serve(self, tunnel: Tunnel) -> None:
        try:
            destination, greeting, opening = _parse(await _read_head(tunnel))
            reader, writer = await self._connect(destination)
        except _Refused as refusal:
            body = f"AgentCompass: {refusal}\n".encode()
            head = f"HTTP/1.1 {refusal.status}\r\nConnection: close\r\nContent-Length: {len(body)}"
            return await tunnel.write(f"{head}\r\n\r\n".encode() + body)
        try:
            await tunnel.write(greeting)
            writer.write(opening)
            sending = asyncio.create_task(_send(tunnel, writer))
            try:
                if not greeting:
                    await _pass_response_head(reader, tunnel)
                while data := await reader.read(_CHUNK):
                    await tunnel.write(data)
                tunnel.write_eof()
                await sending
            finally:
                sending.cancel()
            writer.close()
            await writer.wait_closed()
        except OSError:
            pass
        finally:
            writer.transport.abort()

    async def _connect(
        self, wanted: Destination
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        # Before any look-up, as a name is a message to whoever answers for it.
        if not self._policy.allows(wanted):
            raise self._refuse(wanted, "is not on the allowlist")
        problem: object = "it has no address"
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                addresses = await _addresses(wanted)
                if not (allowed := [one for one in addresses if self._may_reach(wanted, one)]):
                    raise self._refuse(
                        wanted, f"is at {addresses[0]}, which is not public or listed"
                    )
                # To the address that was checked: a second look-up could give another.
                for address in allowed:
                    try:
                        return await asyncio.open_connection(str(address), wanted.port)
                    except OSError as error:
                        problem = error
        except OSError as error:
            problem = str(error) or "no answer"
        self._log(
            f"an allowed destination cannot be reached: {problem}", wanted, "network_unreachable"
        )
        raise _Refused("502 Bad Gateway", f"{wanted} cannot be reached")

    def _may_reach(self, wanted: Destination, address: Address) -> bool:
        """The driver's own machine and network are not opened up by a name that points there."""
        if self._policy.allows(Destination(ipaddress.ip_network(address), wanted.port)):
            return True
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_global:
            return not address.is_multicast
        named = any(
            entry.host == wanted.host and entry.covers(wanted)
            for entry in self._policy.destinations
        )
        special = address.is_loopback or address.is_link_local or address.is_unspecified
        return named and not special

    def _refuse(self, wanted: Destination, reason: str) -> _Refused:
        self._log(f"refused a connection: it {reason}", wanted, "network_refused")
        return _Refused("403 Forbidden", f"{wanted} {reason}")

    def _log(self, event: str, wanted: Destination, flag: str) -> None:
        """Not without end, as the sandbox chooses how many there are. A refusal is logged once."""
        logged = self._logged.setdefault(flag, [])
        if len(logged) < MAX_LOGGED and not (flag == "network_refused" and wanted in logged):
            logged.append(wanted)
            last = {"note": "no more are logged"} if len(logged) == MAX_LOGGED else {}
            self._context.run(log.info, event, destination=str(wanted), flag=flag, **last)


Address = ipaddress.IPv4Address | ipaddress.IPv6Address


async def _addresses(wanted: Destination) -> list[Address]:
    if not isinstance(wanted.host, str):
        return [wanted.host[0]]
    found = await in_thread(socket.getaddrinfo, wanted.host, wanted.port, type=socket.SOCK_STREAM)
    addresses = dict.fromkeys(
        ipaddress.ip_address(str(entry[4][0]).partition("%")[0]) for entry in found
    )
    return sorted(addresses, key=lambda address: address.version)


async def _read_head(tunnel: Tunnel) -> bytes:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > MAX_HEAD or not (more := await tunnel.read()):
            raise _Refused("400 Bad Request", "this is an HTTP proxy")
        data += more
    return data


def _parse(data: bytes) -> tuple[Destination, bytes, bytes]:
    """Where to connect, what then to tell the client, and what to send first."""
    head, _, rest = data.partition(b"\r\n\r\n")
    request, *headers = head.split(b"\r\n")
    if match := _CONNECT.fullmatch(request):
        return _destination(match[1], 443), b"HTTP/1.1 200 OK\r\n\r\n", rest
    if not (match := _PLAIN.fullmatch(request)):
        raise _Refused("400 Bad Request", "this is an HTTP proxy")
    method, authority, path, version = match.groups(b"")
    # One request on each connection, since the next may be for another host.
    lines = [b"%b /%b %b" % (method, path.removeprefix(b"/"), version), b"Host: " + authority]
    lines += [line for line in headers if not line.lower().startswith(_FOR_THIS_HOP)]
    return _destination(authority, 80), b"", b"\r\n".join([*lines, b"Connection: close", b"", rest])


def _destination(authority: bytes, port: int) -> Destination:
    with contextlib.suppress(ValueError):
        if not re.search(rb"[*/]", authority):
            parsed = Destination.parse(authority.decode())
            return Destination(parsed.host, parsed.port or port)
    raise _Refused("400 Bad Request", "that is no host")


async def _pass_response_head(reader: asyncio.StreamReader, tunnel: Tunnel) -> None:
    """Say that the connection closes. Not every server does, and the client would use it again."""
    try:
        while re.match(rb"HTTP/\S+ 1", head := await reader.readuntil(b"\r\n\r\n")):
            await tunnel.write(head)  # Such as "100 Continue".
    except asyncio.IncompleteReadError as error:
        return await tunnel.write(error.partial)
    except asyncio.LimitOverrunError:
        return None
    lines = [
        line for line in head.split(b"\r\n")[:-2] if not line.lower().startswith(_FOR_THIS_HOP)
    ]
    return await tunnel.write(b"\r\n".join([*lines, b"Connection: close", b"", b""]))


async def _send(tunnel: Tunnel, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await tunnel.read():
            writer.write(data)
            await writer.drain()
        writer.write_eof()
