"""The script behind the table on the page on speed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from shortcut_bench.cli.dispatch import COMMANDS

SCRIPT = Path(__file__).parents[2] / "scripts/measure/timings.py"


def test_every_command_has_a_case_unless_its_length_is_a_setting():
    cases = re.findall(r'^@case\("(.+?)"', SCRIPT.read_text("utf-8"), re.MULTILINE)
    assert set(COMMANDS) - set(cases) == {"speed", "selftest"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the script forks")
def test_a_named_case_gives_one_row_with_both_times():
    printed = subprocess.check_output([sys.executable, SCRIPT, "status", "--only", "small"], text=True)
    (row,) = printed.splitlines()[2:]
    assert re.match(r"\| `status` \| 2,000 runs \| \d+\.\d/\d+\.\d \|", row)
