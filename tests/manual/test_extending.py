"""The code of docs/extending.md, as it stands there."""

import re
import textwrap
from pathlib import Path

import pytest

from shortcut_bench.methods.shared.pairs import method_named
from shortcut_bench.suites.plugins import load_plugins
from shortcut_bench.testing import check_method

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs/extending.md"


def test_the_pages_methods_keep_the_contract(tmp_path, own_registries):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    [fit] = [block for block in blocks if block.startswith("def fit")]
    two_stages = f'@sb.register("two_stages")\nclass TwoStages(sb.Method):\n{textwrap.indent(fit, "    ")}'
    plugin = tmp_path / "from_the_manual.py"
    plugin.write_text("\n".join([*(block for block in blocks if "@sb.register" in block), two_stages]))
    load_plugins([str(plugin)])
    for name in ("mine", "reweighted", "two_stages", "brightness+reweighted"):
        check_method(method_named(name))
