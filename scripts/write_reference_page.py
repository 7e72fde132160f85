"""Write docs/reference.md from the signatures and docstrings of the names that `shortcut_bench` exports.

python scripts/write_reference_page.py
"""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from write_settings_page import CHECKOUT, meaning

import shortcut_bench
from shortcut_bench import testing

PAGE = CHECKOUT / "docs" / "reference.md"
OPENING = """\
# Python reference

<!-- scripts/write_reference_page.py writes this page. Change the docstrings, then run that script. -->

After `import shortcut_bench as sb`, write these names as `sb.NAME`. They [stay stable](python.md#what-stays-stable), as
do the members listed here. [From Python](python.md), [Adding a method](extending.md) and [Your own data](own-data.md)
have examples.
"""
SECTIONS = {
    "Running and scoring": ["run", "load_results", "load_splits", "evaluate", "load_model", "Model", "InputError"],
    "Checking and fixing a model": ["fix", "audit", "discover"],
    "Defining a method": [
        *("register", "Method", "Need", "tuned", "Uniform", "LogUniform", "Choice", "NotApplicable", "check_method"),
    ],
    "What `fit` gets": ["Task", "Split", "Labeller", "Trainer", "Networks"],
    "Stages": ["Objective", "CrossEntropy", "Batch", "ParameterGroup"],
    "Inferring groups": ["register_group_source", "GroupSource", "InferredGroups"],
    "Encoders, data sets and shortcuts": [
        *("register_encoder", "register_source", "Source", "LabelledImages", "register_shortcut", "Shortcut", "Scene"),
    ],
}
MEMBERS = {
    "Model": "predict probabilities export",
    "Method": "fit needs search_space rule rule_without_groups capturable needs_pixels always_balanced trains "
    "compares_shortcut_values refit_on_both bibtex blank cost",
    "Need": "SHORTCUT_DESCRIPTION FEW_LABELS VALIDATION_GROUPS TRAINING_GROUPS SHORTCUT_FREE_DATA",
    "Task": "train validation n_classes group_validation labeller",
    "Split": "images labels n_classes groups shortcuts n_shortcuts sampled_by balanced_over",
    "Labeller": "ask can_label budget n_values",
    "Trainer": "stage predict once tracked generator with_groups own_score note nets training seed device",
    "Networks": "classifier encoder head vae n_classes image_shape reads_features reads_texts",
    "Objective": "loss parameter_groups",
    "Batch": "images labels groups shortcuts indices step generator noise_like log",
    "ParameterGroup": "parts rate loss repeats betas",
    "GroupSource": "infer_groups needs",
    "InferredGroups": "values_of n_values select_by within_class",
    "Source": "load fetch files path_keys group_keys",
    "LabelledImages": "images labels class_names groups group_names splits patients notes",
    "Shortcut": "draw probability value_names rates",
    "Scene": "class_names random split data_root",
}
"""What users may rely on. A class's other members are the benchmark's own."""
BUILT_BY_USERS = ("Uniform", "LogUniform", "Choice", "ParameterGroup", "InferredGroups")


def page() -> str:
    blocks = [OPENING.rstrip()]
    for title, names in SECTIONS.items():
        blocks += [f"## {title}", *(block for name in names for block in _entry(name))]
    return "\n\n".join(blocks) + "\n"


def _entry(name: str) -> Iterator[str]:
    value = getattr(testing if name in testing.__all__ else shortcut_bench, name)
    yield f"### `{name}`"
    if inspect.isfunction(value) or name in BUILT_BY_USERS:
        yield f"```text\n{textwrap.fill(_call(name, value), 110, subsequent_indent='    ')}\n```"
    yield _checked(name, value.__doc__)
    if name in MEMBERS:
        yield "\n".join(_member(value, member) for member in MEMBERS[name].split())


def _member(kind: type, name: str) -> str:
    value = inspect.getattr_static(kind, name, None)
    is_documented_inside = inspect.isfunction(value) or isinstance(value, property | cached_property)
    text = _checked(f"{kind.__name__}.{name}", value.__doc__ if is_documented_inside else meaning(kind, name))
    head = _call(name, value) if inspect.isfunction(value) else name
    return f"- `{head}`: {textwrap.indent(text, '  ').lstrip()}"


def _call(name: str, function: Callable[..., Any]) -> str:
    """Without the annotations, which name inner modules."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return f"{name}{inspect.Signature([each.replace(annotation=each.empty) for each in parameters])}"


def _checked(name: str, docstring: str | None) -> str:
    # A dataclass with no docstring is given its signature as one.
    assert docstring and not docstring.startswith(f"{name}("), f"{name} needs a docstring."
    return inspect.cleandoc(docstring)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
