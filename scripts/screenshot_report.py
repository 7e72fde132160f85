"""Take the manual's picture of a report with headless Chromium.

python scripts/screenshot_report.py results/digits_patch/report.html docs/images/report.png
python scripts/screenshot_report.py results/digits_patch/report.html phone.png --width 390 --height 2400
"""

import argparse
import html
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--hide-scrollbars"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--width", type=int, default=1100)
    parser.add_argument("--height", type=int, default=908)
    options = parser.parse_args()
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        sys.exit("Install Chromium first.")
    with tempfile.TemporaryDirectory() as folder:
        # A window cannot be as narrow as a phone, but a frame can.
        frame, shot = Path(folder, "frame.html"), Path(folder, "shot.png")
        page = html.escape(options.report.read_text(encoding="utf-8"))
        size = f"width={options.width} height={options.height}"
        frame.write_text(
            f'<meta charset=utf-8><body style=margin:0><iframe {size} style=border:0 srcdoc="{page}"></iframe>', "utf-8"
        )
        command = [browser, *FLAGS, f"--user-data-dir={folder}/profile"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")
        command += [f"--window-size={options.width + 200},{options.height + 200}", f"--screenshot={shot}"]
        subprocess.run([*command, frame.as_uri()], check=True, capture_output=True, timeout=120)
        Image.open(shot).crop((0, 0, options.width, options.height)).save(options.picture, optimize=True)


if __name__ == "__main__":
    main()
