"""Loading users' methods, encoders, sources and shortcuts, from files and from entry points."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import entry_points
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path

from shortcut_bench.core import code_versions
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.hidden_data import hiding_test_data
from shortcut_bench.core.own_imports import forget, forget_namesakes, place_of, writing_no_bytecode
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.methods.shared.group_sources import GROUP_SOURCES
from shortcut_bench.methods.shared.method import METHODS, Method
from shortcut_bench.methods.shared.pairs import PAIR, parts_of

ENTRY_POINT_GROUP = "shortcut_bench.plugins"


def load_plugins(files: Sequence[str]) -> None:
    """Import every installed plugin and each of `files`. A file that was edited since it was loaded is loaded again."""
    _load_entry_points()
    paths = [Path(file).resolve() for file in files]
    for path in paths:
        if not path.is_file() or path.suffix != ".py":
            raise InputError(f"the plugin {path} is not a Python file that exists.\nCheck its path.")
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
    invalidate_caches()
    versions = {path: code_versions.source_version(path) for path in paths}
    stale = [path for path in paths if code_versions.loaded_version(_module_name(path)) != versions[path]]
    for path in stale:
        if code_versions.loaded_version(_module_name(path)):
            forget(code_versions.imported_files(path))
    for path in stale:
        _import_file(path, versions[path])


def methods_from(files: Sequence[str]) -> list[str]:
    """The methods that these loaded plugins registered."""
    theirs = {each for file in files for each in code_versions.imported_files(Path(file))}
    users = [name for name in METHODS.names() if name not in METHODS.built_in]
    return [name for name in users if place_of(METHODS.get(name).__module__) in theirs]


def method_version(method: type[Method]) -> str:
    if PAIR in method.name:
        source, robust = parts_of(method.name)
        own = (
            str(source.version) if source.source_name in GROUP_SOURCES.built_in else code_versions.code_version(source)
        )
        return f"{own}{PAIR}{method_version(robust)}"
    return str(method.version) if method.name in METHODS.built_in else code_versions.code_version(method)


@cache
def _load_entry_points() -> None:
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:
            raise InputError(
                f"the installed plugin {entry_point.name!r} does not load.\n{describe_mistake(error)}\n"
                "Fix it, or uninstall its package."
            ) from None


def _module_name(path: Path) -> str:
    """The file's own name, so that other plugins can import it, unless that name is another module's."""
    is_free = path.stem.isidentifier() and (
        place_of(path.stem) == path
        if path.stem in sys.modules
        else (spec := find_spec(path.stem)) is not None and spec.origin == str(path)
    )
    return path.stem if is_free else f"plugin_{digest(str(path))}"


def _import_file(path: Path, version: str) -> None:
    name = _module_name(path)
    spec = spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    forget_namesakes(path.parent, kept=[each for each in sys.modules if code_versions.loaded_version(each)])
    sys.path.insert(0, str(path.parent))
    try:
        sys.modules[name] = module_from_spec(spec)
        with writing_no_bytecode(), hiding_test_data():
            spec.loader.exec_module(sys.modules[name])
    except Exception as error:
        del sys.modules[name]
        raise InputError(
            f"the plugin {path.name} does not load.\n{describe_mistake(error)}\nFix that line and run again."
        ) from None
    finally:
        sys.path.remove(str(path.parent))
    code_versions.note_loaded(name, version)
