"""Names for methods, encoders, sources and shortcuts."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Generic, TypeVar

from shortcut_bench.core.errors import InputError, unknown_name

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to entries. A built-in entry's module is imported when its name is first asked for.

    A user's entry replaces a built-in one of its name, so that a name that we add later breaks no plugin.
    """

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        """`built_in` maps a name to the module that registers it. `timm:NAME` stands for all that start like it."""
        self.kind = kind
        self._modules = dict(built_in)
        self.built_in = dict(built_in)
        """Without the names that a user has taken."""
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        module = getattr(entry, "__module__", None)
        is_ours = name in self._modules and module == self._modules[name]
        if is_ours and name not in self.built_in:
            return  # Our module was imported for something else that it holds.
        if name in self.built_in and not is_ours:
            del self.built_in[name]
            self._entries.pop(name, None)
        owner = self.built_in.get(name) or getattr(self._entries.get(name), "__module__", module)
        # The same module may register again: that is a notebook cell being rerun.
        if owner != module:
            raise InputError(f"the {self.kind} name {name!r} is taken by {owner}.\nRegister yours under another name.")
        self._entries[name] = entry

    def is_ours(self, name: str) -> bool:
        return self._listed_as(name) in self.built_in

    def check_owner(self, name: str, was_users: bool) -> None:
        """Refuse to take a stored model's name to mean other code."""
        if was_users and self.is_ours(name):
            raise InputError(f"this model's {self.kind} {name!r} is a plugin's, not ours.\nName its file in `plugins`.")
        if not was_users and name in self._modules and name not in self.built_in:
            raise InputError(
                f"this model's {self.kind} {name!r} is ours, not the plugin's.\nLoad it without that plugin."
            )

    def register(self, name: str) -> Callable[[T], T]:
        def decorate(entry: T) -> T:
            self.add(name, entry)
            return entry

        return decorate

    def get(self, name: str) -> T:
        name = self._listed_as(name)
        if name not in self._entries and name in self.built_in:
            import_module(self.built_in[name])
        if name not in self._entries:
            raise unknown_name(self.kind, name, self.names())
        return self._entries[name]

    def names(self) -> list[str]:
        """The built-in names in their order, then the users'."""
        return list(dict.fromkeys([*self.built_in, *self._entries]))

    def _listed_as(self, name: str) -> str:
        family, colon, _ = name.partition(":")
        if name in self._entries or not colon:
            return name
        return next((listed for listed in self.built_in if listed.startswith(family + colon)), name)
