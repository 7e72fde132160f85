"""Write docs/settings.md from each method's dataclass: its fields, their defaults and their docstrings.

python scripts/write_settings_page.py
"""

import ast
import dataclasses
import inspect
import json
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec.inspect import type_info

from shortcut_bench.core.settings import _describe, field_types
from shortcut_bench.methods.shared.method import METHODS, Method, search_space_of

CHECKOUT = Path(__file__).parents[1]
PAGE = CHECKOUT / "docs" / "settings.md"
OPENING = """\
# Each method's settings

<!-- scripts/write_settings_page.py writes this page. Change the docstrings in methods/, then run that script. -->

[Methods](methods.md) explains how the methods work. This page lists what you can change in each one.
Change a setting with `--set`, or in a [suite file](suites.md):

```sh
python run_all.py --methods jtt --set methods.jtt.upweight=20
```

The defaults below are those in the code. A suite may override them, and `report.html` shows the values that a sweep
really used. A setting marked `[vae]` is filled in from the suite's [`[vae]` table](suites.md#vae). Every method also
takes the keys of [`[training]`](suites.md#training), as in `methods.jtt.training.learning_rate`.

`--trials` draws each setting that has a range here, and for every method the learning rate and the weight decay
([Selection](selection.md#hyperparameter-search)).
"""


def page() -> str:
    return "\n".join([OPENING, *("\n\n".join(_section(METHODS.get(name))) + "\n" for name in METHODS.built_in)])


def _section(method: type[Method]) -> Iterator[str]:
    file = f"methods/{method.name}.py"
    summary = " ".join((sys.modules[method.__module__].__doc__ or "").split("\n\n")[0].split())
    yield f"## `{method.name}`"
    yield f"{summary}\nThe code is in [{file}](../{file})."
    if own := [f"`training.{key} = {value}`" for key, value in method.training_defaults.items()]:
        yield f"Unless a suite says otherwise, it has {' and '.join(own)}."
    if not (fields := dataclasses.fields(method)):
        yield "It has no settings of its own."
    else:
        lines = ["| Setting | Default | Search range | Meaning | Allowed values |", "| --- | --- | --- | --- | --- |"]
        space = search_space_of(method)
        for field in fields:
            default = _value(field.default) + (" `[vae]`" if field.name in method.vae_fields else "")
            allowed = _describe(type_info(field_types(method)[field.name]))
            cells = [f"`{field.name}`", default, str(space.get(field.name, "")), meaning(method, field.name), allowed]
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        yield "\n".join(lines)


def meaning(owner: type, name: str) -> str:
    """The docstring under the field or attribute, in the nearest class that has one."""
    ours = (kind for kind in owner.__mro__ if kind.__module__.startswith("shortcut_bench."))
    return next((text for kind in ours if (text := _field_docstrings(kind).get(name))), "")


@cache
def _field_docstrings(kind: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for statements in pairwise(definition.body):
        match statements:
            case (
                ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                found[name] = " ".join(text.split())
    return found


def _value(value: Any) -> str:
    return "not set" if value is None else f"`{value:g}`" if isinstance(value, float) else f"`{json.dumps(value)}`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
