"""Draw the images of the bundled sample from their labels: `python tests/draw_sample.py`."""

import csv
import random

from PIL import Image, ImageDraw
from support import SAMPLE_DIRECTORY

CORPUS_DIRECTORY = SAMPLE_DIRECTORY / "crisismmd/CrisisMMD_v2.0"
WIDTH = 128
HEIGHT = 96
COLLAPSED_FRACTION = {"severe_damage": 1, "mild_damage": 0.5}


def sample_color(rng, low=0, high=255):
    return tuple(rng.randint(low, high) for _ in range(3))


def draw_street(draw, rng, collapsed_fraction, is_flooded):
    """Draw four houses, `collapsed_fraction` of them as rubble, with water or flames in front."""
    draw.rectangle((0, 0, WIDTH, HEIGHT), sample_color(rng, 150, 190))
    for index in range(4):
        x = rng.randint(-10, WIDTH - 20)
        y = rng.randint(10, 50)
        size = rng.randint(22, 44)
        if index < 4 * collapsed_fraction:
            for _ in range(14):
                corners = [(x + rng.randint(0, size), y + rng.randint(0, size)) for _ in range(3)]
                draw.polygon(corners, sample_color(rng, 10, 80))
        else:
            draw.rectangle((x, y, x + size, y + size), sample_color(rng, 200, 255))
            draw.polygon([(x - 3, y), (x + size / 2, y - size / 2), (x + size + 3, y)], "firebrick")
    edge = [(x, rng.randint(66, 88)) for x in range(0, WIDTH + 1, 16 if is_flooded else 8)]
    draw.polygon([*edge, (WIDTH, HEIGHT), (0, HEIGHT)], "steelblue" if is_flooded else "darkorange")


def draw_balloons(draw, rng):
    draw.rectangle((0, 0, WIDTH, HEIGHT), sample_color(rng, 200, 255))
    for _ in range(7):
        center = rng.randint(0, WIDTH), rng.randint(0, HEIGHT)
        draw.circle(center, rng.randint(10, 30), sample_color(rng, 60, 255))


def main():
    for table_path in CORPUS_DIRECTORY.glob("annotations/*.tsv"):
        lines = table_path.read_text(encoding="utf-8").splitlines()
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            image = Image.new("RGB", (WIDTH, HEIGHT))
            rng = random.Random(row["image_id"])
            if row["image_info"] == "informative":
                collapsed_fraction = COLLAPSED_FRACTION.get(row["image_damage"], 0)
                draw_street(
                    ImageDraw.Draw(image), rng, collapsed_fraction, "flood" in table_path.name
                )
            else:
                draw_balloons(ImageDraw.Draw(image), rng)
            path = CORPUS_DIRECTORY / row["image_path"]
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path, quality=60)


if __name__ == "__main__":
    main()
