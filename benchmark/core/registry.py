"""Names for methods, encoders, sources and shortcuts."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Generic, TypeVar

from shortcut_bench.core.errors import InputError, unknown_name

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to entries. A built-in entry's module is imported when its name is first asked for."""

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        self.kind = kind
        self.built_in = dict(built_in)
        """Each built-in name, and the module that registers it."""
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        module = getattr(entry, "__module__", None)
        owner = self.built_in.get(name) or getattr(self._entries.get(name), "__module__", module)
        # The same module may register again: that is a notebook cell being rerun.
        if owner != module:
            raise InputError(f"the {self.kind} name {name!r} is taken by {owner}.\nRegister yours under another name.")
        self._entries[name] = entry

    def register(self, name: str) -> Callable[[T], T]:
        def decorate(entry: T) -> T:
            self.add(name, entry)
            return entry

        return decorate

    def get(self, name: str) -> T:
        if name not in self._entries and name in self.built_in:
            import_module(self.built_in[name])
        if name not in self._entries:
            raise unknown_name(self.kind, name, self.names())
        return self._entries[name]

    def names(self) -> list[str]:
        """The built-in names in their order, then the users'."""
        return list(dict.fromkeys([*self.built_in, *self._entries]))
