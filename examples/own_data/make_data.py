"""Write a small image set, its table and its suite file: three shapes, each mostly on a background of its own.

python examples/own_data/make_data.py shapes
python run_all.py --suite shapes/shapes.toml
"""

import argparse
import csv
import random
from pathlib import Path

from PIL import Image, ImageDraw

BACKGROUNDS = {"grass": (50, 120, 50), "sand": (160, 130, 70), "water": (40, 80, 160)}
USUAL_BACKGROUND = {"circle": "grass", "cross": "sand", "triangle": "water"}
PHOTOS_OF_AN_OBJECT = 2

SUITE = """\
name = "shapes"

[data]
source = "table"
file = "labels.csv"
images = "images"
path_column = "file"
label_column = "shape"
group_column = "background"
patient_column = "object"  # the photos of one object stay in one split
size = 32
private = false            # these images may be shown in the report
"""


def photo(shape: str, background: str, chance: random.Random) -> Image.Image:
    color = tuple(channel + chance.randint(-25, 25) for channel in BACKGROUNDS[background])
    image = Image.new("RGB", (64, 64), color)
    pen = ImageDraw.Draw(image)
    x, y, radius = chance.randint(24, 40), chance.randint(24, 40), chance.randint(12, 20)
    if shape == "circle":
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill="white")
    elif shape == "cross":
        pen.line((x - radius, y, x + radius, y), fill="white", width=radius // 2)
        pen.line((x, y - radius, x, y + radius), fill="white", width=radius // 2)
    else:
        pen.regular_polygon((x, y, radius), 3, rotation=chance.randint(-15, 15), fill="white")
    return image


def write_data(folder: Path, objects: int) -> None:
    chance = random.Random(0)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "shape", "background", "object"])
        for number in range(objects):
            shape = chance.choice(list(USUAL_BACKGROUND))
            background = USUAL_BACKGROUND[shape] if chance.random() < 0.7 else chance.choice(list(BACKGROUNDS))
            for view in range(PHOTOS_OF_AN_OBJECT):
                name = f"{number:05d}_{view}.png"
                photo(shape, background, chance).save(folder / "images" / name)
                table.writerow([name, shape, background, f"{number:05d}"])
    (folder / "shapes.toml").write_text(SUITE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--objects", type=int, default=2400)
    arguments = parser.parse_args()
    write_data(arguments.folder, arguments.objects)
    print(f"Wrote {arguments.folder / 'shapes.toml'}")
