"""python look_alike.py FOLDER

Writes a small repository that is laid out like Smith42/galaxies on the Hugging Face Hub: PNG images
among many columns of measurements, in Parquet files with groups of 100 rows.
"""

import io
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pyarrow
import pyarrow.parquet

SIDE = 64
ROWS_OF_FILES = {"train": [250, 250, 150], "test": [45]}
README = """\
---
configs:
- config_name: default
  data_files:
  - split: train
    path: data/train-*
  - split: test
    path: data/test-*
---
# Drawn galaxies
"""


def draw_galaxy(rng: np.random.Generator) -> bytes:
    """A tilted disc that fades outwards, on a noisy sky."""
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    angle, flatness, size = rng.uniform([0, 1, 0.1], [np.pi, 4, 0.4])
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    light = np.exp(-np.hypot(along, across * flatness) / size)[..., None]
    pixels = light * rng.uniform(150, 255, 3) + rng.normal(8, 3, (SIDE, SIDE, 3))
    stream = io.BytesIO()
    PIL.Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stream, "PNG", compress_level=1)
    return stream.getvalue()


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(README)
    for split, counts in ROWS_OF_FILES.items():
        for number, rows in enumerate(counts):
            columns = {"image": [{"bytes": draw_galaxy(rng), "path": None} for _ in range(rows)]}
            columns |= {f"measurement_{i}": rng.normal(size=rows) for i in range(20)}
            image = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
            columns["image"] = pyarrow.array(columns["image"], image)
            path = folder / f"data/{split}-{number:05d}-of-{len(counts):05d}.parquet"
            pyarrow.parquet.write_table(pyarrow.table(columns), path, row_group_size=100)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
