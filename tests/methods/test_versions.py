"""A run's id leaves out the settings that are at their defaults, so a changed default needs a new version."""

import json
from pathlib import Path

from shortcut_bench.core.settings import as_table
from shortcut_bench.methods.shared.group_sources import GROUP_SOURCES
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.training.settings import TrainingSettings

FILE = Path(__file__).with_name("versions.json")


def defaults(kind):
    return as_table(kind()) | {f"training.{key}": each for key, each in getattr(kind, "training_defaults", {}).items()}


def today():
    classes = {"[training]": TrainingSettings, "[model]": ModelSettings}
    classes |= {name: METHODS.get(name) for name in METHODS.built_in}
    classes |= {f"{name}+": GROUP_SOURCES.get(name) for name in GROUP_SOURCES.built_in}
    return {name: {"version": kind.version, "defaults": defaults(kind)} for name, kind in classes.items()}


def unversioned_changes(known, now):
    """A new setting is no change: its default must keep the behaviour."""
    return [
        f"{name}.{key}"
        for name, then in known.items()
        for key, default in then["defaults"].items()
        if name in now and now[name]["version"] == then["version"] and now[name]["defaults"].get(key) != default
    ]


def test_no_default_changes_while_its_version_stays():
    known = json.loads(FILE.read_text())
    assert not unversioned_changes(known, today()), "Raise the class's version."
    assert known == today(), f"Run: python {__file__}"


if __name__ == "__main__":
    assert not (changed := unversioned_changes(json.loads(FILE.read_text()), today())), changed
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in today().items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
