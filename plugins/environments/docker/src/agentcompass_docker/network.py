"""The network of one container.

Under any policy but `public` it has no interface but loopback. An allowlist adds a relay that
listens there, and carries each connection to the driver's proxy.
"""

from __future__ import annotations

import asyncio
import contextvars
from importlib import resources
from typing import Any

from agentcompass.api import PUBLIC, EnvironmentLost, EnvironmentRejected, NetworkPolicy
from agentcompass_docker.engine import EngineError, call
from agentcompass_docker.proxy import Proxy
from agentcompass_docker.tunnels import Relay

# Perl first: it is smaller, and agents seldom kill or replace it.
FIND_INTERPRETER = rb"""
if perl -MIO::Socket::INET -e 1; then command -v perl
elif python3 -I -S -c 'from __future__ import annotations; import selectors, socket, struct'
then command -v python3; fi
"""
_START_SECONDS = 60
_OWN_HOSTS = "localhost,127.0.0.1,0.0.0.0,::1"


class Network:
    def __init__(self, api: Any, container: str) -> None:
        self._api = api
        self._container = container
        self._policy = PUBLIC
        self._command: list[str] = []
        self._relay: Relay | None = None
        self._proxy: Proxy | None = None
        self._port = 0
        self._starting = asyncio.Lock()

    async def prepare_relay(self, interpreter: bytes) -> None:
        """`interpreter` is what `FIND_INTERPRETER` printed."""
        if not (path := interpreter.decode(errors="replace").strip()):
            raise EnvironmentRejected(
                "an allowlist needs perl, or python3 from 3.7 on, and the image has neither. Add "
                'one, or use "no-network".'
            )
        options, file = (
            (["-e"], "relay.pl")
            if "perl" in path.rpartition("/")[2]
            else (["-I", "-S", "-c"], "relay.py")
        )
        self._command = [path, *options, (resources.files(__package__) / file).read_text()]

    async def begin(self, policy: NetworkPolicy) -> None:
        """For the policy that the container was created under."""
        self.close()  # That cuts every tunnel of the policy before.
        self._policy = policy
        self._proxy = Proxy(policy, contextvars.copy_context()) if policy.allowed_hosts else None
        await self.variables()

    async def switch(self, policy: NetworkPolicy) -> None:
        self.close()
        try:
            if (policy == PUBLIC) != (self._policy == PUBLIC):
                for network in await self._attached():
                    await call(
                        self._api.disconnect_container_from_network, self._container, network
                    )
                if policy == PUBLIC:
                    await call(self._api.connect_container_to_network, self._container, "bridge")
            attached = await self._attached() - {"none"}
        except EngineError as error:
            is_gone = error.status in (None, 404) or "not running" in str(error)
            fault = EnvironmentLost if is_gone else EnvironmentRejected
            raise fault(f"Docker could not switch the network: {error}", may_pass=True) from None
        if bool(attached) != (policy == PUBLIC):
            raise EnvironmentRejected(f"Docker did not switch the network to {policy.network_mode}")
        await self.begin(policy)

    async def variables(self) -> dict[str, str]:
        """What a command needs to use the allowlist. A relay that has been killed starts again."""
        if not self._proxy:
            return {}
        async with self._starting:
            if not self._relay or self._relay.closed:
                self._relay = await self._start(self._proxy)
        url = f"http://127.0.0.1:{self._port}"
        variables = {"http_proxy": url, "https_proxy": url, "no_proxy": _OWN_HOSTS}
        return variables | {name.upper(): value for name, value in variables.items()}

    def close(self) -> None:
        if self._relay:
            self._relay.close()

    async def _attached(self) -> set[str]:
        details = await call(self._api.inspect_container, self._container)
        return set(details["NetworkSettings"]["Networks"] or ())

    async def _start(self, proxy: Proxy) -> Relay:
        command = [*self._command, str(self._port)]  # The same port, for services that know it.
        try:
            created = await call(
                self._api.exec_create, self._container, command, stdin=True, workdir="/"
            )
            relay = await Relay.over(
                await call(self._api.exec_start, created, socket=True), proxy.serve
            )
        except EngineError as error:
            raise EnvironmentLost(f"the container is gone or out of reach: {error}") from None
        try:
            await asyncio.wait([relay.port], timeout=_START_SECONDS)
        finally:
            if not (port := relay.port.done() and relay.port.result()):
                relay.close()
        if not port:
            raise EnvironmentLost(f"the allowlist's relay does not start. {relay.complaint}")
        self._port = port
        return relay
