"""Which hosts a sandboxed command may reach. These are decisions only; `proxy` carries them out."""

import ipaddress
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import NamedTuple

from treadle.process.sandbox.box import Box
from treadle.process.sandbox.registries import registries

_ENTRY = re.compile(r"(?:\[(?P<ipv6>.+)\]|(?P<name>[^:]+)):(?P<port>\d+)")


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


# Below the range of ports that the kernel hands out, so that no forwarded port meets it by chance.
PROXY = Endpoint("127.0.0.1", 31280)


@dataclass(frozen=True)
class Network:
    patterns: tuple[str, ...] = ()  # hosts on any port, perhaps with wildcards
    forwards: tuple[Endpoint, ...] = ()

    @classmethod
    def of(cls, entries: Iterable[str]) -> "Network":
        patterns, forwards = [], []
        # ".example.com" is the domain and all under it, as it is in NO_PROXY.
        spelt_out = ((entry[1:], f"*{entry}") if entry.startswith(".") else (entry,) for entry in entries)
        for entry in dict.fromkeys(chain.from_iterable(spelt_out)):
            if parts := _ENTRY.fullmatch(entry):
                forwards.append(Endpoint(canonical(parts["ipv6"] or parts["name"]), int(parts["port"])))
            else:
                patterns.append(canonical(entry))
        return cls(tuple(patterns), tuple(forwards))

    @property
    def needs_proxy(self) -> bool:
        return bool(self.patterns) or not all(is_loopback(forward.host) for forward in self.forwards)

    def names(self, target: Endpoint) -> bool:
        """Whether the user spelt this host out, so that it is allowed at whatever address it has."""
        return "*" not in target.host and (target.host in self.patterns or target in self.forwards)

    def covers(self, target: Endpoint) -> bool:
        """Whether a wildcard matches, which allows the host unless its address is local."""
        patterns = (*self.patterns, *(host for host, port in self.forwards if port == target.port))
        return any(fnmatchcase(target.host, pattern) for pattern in patterns)

    def addresses(self) -> dict[str, str]:
        """The address that each forwarded name has inside the sandbox."""
        names = {host for host, _ in self.forwards if not (_ip(host) or is_loopback(host) or "*" in host)}
        first = ipaddress.ip_address("127.77.0.1")
        return {name: str(first + place) for place, name in enumerate(sorted(names))}

    def doors(self) -> dict[Endpoint, Endpoint | None]:
        """Each port that is open inside the sandbox, and where it leads; None is the proxy."""
        doors: dict[Endpoint, Endpoint | None] = {PROXY: None} if self.needs_proxy else {}
        addresses = self.addresses()
        for target in sorted(self.forwards, key=lambda forward: not is_loopback(forward.host)):
            if target.host in addresses:
                inside = [addresses[target.host]]
            elif target.host == "localhost":
                inside = ["127.0.0.1", "::1"]
            elif is_loopback(target.host):
                inside = [target.host]
            else:  # the sandbox has no address but loopback
                inside = [] if "*" in target.host else ["127.0.0.1"]
            for host in inside:
                doors.setdefault(Endpoint(host, target.port), target)
        return doors


def network_of(box: Box) -> Network | None:
    """What the box may reach; None if it shares the machine's network."""
    wanted = [box.settings.network, box.setup and box.settings.setup_network, box.hosts]
    if any(entries is True for entries in wanted):
        return None
    listed = [entry for entries in wanted if isinstance(entries, tuple) for entry in entries]
    if box.setup and "*" in listed:
        mirrors = (Endpoint(canonical(host), port) for host, port in registries().servers)
        listed += [str(mirror) for mirror in mirrors if is_loopback(mirror.host)]
    return Network.of(listed)


def canonical(host: str) -> str:
    return host.strip("[]").rstrip(".").lower()


def is_loopback(host: str) -> bool:
    address = _ip(host)
    return address.is_loopback if address else host == "localhost"


def is_local(address: str, own: Collection[str]) -> bool:
    """Whether a resolved address leads to this machine, whose addresses are `own`, or to its link."""
    ip = _ip(address)
    return (
        ip is None
        or ip.is_loopback
        or ip.is_link_local
        or ip.is_multicast
        or ip.is_unspecified
        or ip in ipaddress.ip_network("0.0.0.0/8")
        or ip in map(_ip, own)
    )


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, ipaddress.IPv6Address) else address
