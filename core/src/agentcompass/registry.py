"""Find plugins by entry point, and import only those that are asked for."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import msgspec
import pluggy

from agentcompass.api import (
    Benchmark,
    Harness,
    InputError,
    Model,
    Plugin,
    Provider,
    Recipe,
    nearest,
)
from agentcompass.api.validation import fields_of
from agentcompass.hookspecs import OPTIONAL

GROUPS = {
    "benchmark": "agentcompass.benchmarks",
    "harness": "agentcompass.harnesses",
    "env": "agentcompass.environments",
    "model": "agentcompass.models",
    "recipe": "agentcompass.recipes",
    "command": "agentcompass.commands",
    "observer": "agentcompass.hooks",
}
_BASES = {
    "benchmark": Benchmark,
    "harness": Harness,
    "env": Provider,
    "model": Model,
    "recipe": Recipe,
}


class Entry(msgspec.Struct, frozen=True, order=True):
    """An installed plugin, as its package's metadata describes it."""

    kind: str
    id: str
    distribution: str
    version: str
    description: str
    target: str

    def load(self) -> Any:
        with self.answering_for("importing it"):
            return metadata.EntryPoint(self.id, self.target, GROUPS[self.kind]).load()

    @contextlib.contextmanager
    def answering_for(self, step: str) -> Iterator[None]:
        """Report an unexpected exception from before the run as this plugin's fault."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise self.broken(f"{step} raised {type(error).__name__}: {error}") from error

    def broken(self, problem: str) -> InputError:
        return InputError(
            f'the {self.kind} "{self.id}" from {self.distribution} is broken: {problem}',
            hint=f"Update {self.distribution}, or tell its authors. --log-level debug shows where.",
        )


@functools.cache
def _entry_points() -> Any:
    """Its type differs between Python 3.11 and 3.12; `select` works on both."""
    return metadata.entry_points()


def _describe(kind: str, point: metadata.EntryPoint) -> Entry:
    assert point.dist is not None
    about = point.dist.metadata.json
    name, version, summary = (str(about.get(key, "")) for key in ("name", "version", "summary"))
    # A package with several plugins describes each in a list item of its README.
    item = re.search(rf"^- `{re.escape(point.name)}`: (.+)", str(about.get("description")), re.M)
    return Entry(kind, point.name, name, version, item[1] if item else summary, point.value)


def ids(kind: str) -> list[str]:
    return sorted(_entry_points().select(group=GROUPS[kind]).names)


def installed(kind: str) -> list[Entry]:
    return sorted(_describe(kind, point) for point in _entry_points().select(group=GROUPS[kind]))


@functools.cache
def find(kind: str, id: str) -> Entry:
    claims = sorted(_describe(kind, p) for p in _entry_points().select(group=GROUPS[kind], name=id))
    if not claims:
        raise InputError(
            f'no {kind} "{id}" is installed. {nearest(id, ids(kind))}',
            hint=f"See: agentcompass list {kind}",
        )
    if len(claims) > 1:
        owners = " and ".join(claim.distribution for claim in claims)
        raise InputError(f'{owners} both claim the {kind} "{id}".', hint="Uninstall one of them.")
    return claims[0]


def default(kind: str) -> str | None:
    """The id that a package offers as the default of its kind, in `agentcompass.defaults`."""
    offers = {p.value for p in _entry_points().select(group="agentcompass.defaults", name=kind)}
    found = [p.name for p in _entry_points().select(group=GROUPS[kind]) if p.value in offers]
    return found[0] if len(found) == 1 else None


def plugin_class(entry: Entry) -> type[Plugin]:
    found, base = entry.load(), _BASES[entry.kind]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise entry.broken(f"{entry.target} is not a subclass of agentcompass.api.{base.__name__}")
    if inspect.isabstract(found):
        raise entry.broken(f"it does not implement {', '.join(sorted(found.__abstractmethods__))}")
    with entry.answering_for("reading its `params` annotation"):
        fields_of(found.schema())
    return found


def working(kind: str) -> Iterator[tuple[Entry, type[Plugin]]]:
    """Import every plugin of a kind that can be imported. Only error messages need this."""
    for entry in installed(kind):
        try:
            yield entry, plugin_class(entry)
        except InputError:
            continue


def bind_hooks(entry: Entry, plugin: object, specs: type) -> pluggy.HookRelay:
    """Give one plugin a manager of its own, having checked that it implements `specs` rightly."""
    manager = pluggy.PluginManager("agentcompass")
    manager.add_hookspecs(specs)
    try:
        manager.register(plugin, name=entry.id)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise entry.broken(" ".join(str(error).split())) from error
    for name, spec in inspect.getmembers(specs, inspect.isfunction):
        implementations = getattr(manager.hook, name).get_hookimpls()
        if not implementations and name in OPTIONAL:
            continue
        if not implementations:
            raise entry.broken(f"it does not implement the hook {name}")
        (found,) = implementations
        if found.kwargnames:
            raise entry.broken(f'{name} gives "{found.kwargnames[0]}" a default, which hides it')
        if inspect.iscoroutinefunction(found.function) != inspect.iscoroutinefunction(spec):
            must = "must" if inspect.iscoroutinefunction(spec) else "must not"
            raise entry.broken(f"{name} {must} be async")
    return manager.hook
