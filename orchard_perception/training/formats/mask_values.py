"""What the values in a mask image stand for."""

import csv
import io
from pathlib import Path

import numpy as np

from orchard_perception.records.errors import InputError, one_line
from orchard_perception.records.limits import check_image_size
from orchard_perception.records.trees import NO_DATA
from orchard_perception.survey.raster import open_raster
from orchard_perception.training.formats.checked import class_name

UNLABELLED = -1
VOID = 0xE0E0C0  # the colour of Pascal VOC's borders
TABLES = ("classes.csv", "labelmap.txt", "class_names.txt")
NO_CLASS = ("unlabelled", "unlabeled", "ignore", "__ignore__")
# Each line's name, and its colour as one number if it has one.
Table = list[tuple[str, int | None]]


def read_table(path: Path) -> Table:
    """Ours, CVAT's lines of name:r,g,b, or LabelMe's names."""
    remedy = "give it the columns name,r,g,b or name alone"
    try:
        text = path.read_text("utf-8-sig")
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        if path.suffix.lower() == ".csv":
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter))
        else:
            parts = [line.split(":") for line in text.splitlines() if not line.startswith("#")]
            rows = [[name, *"".join(rest[:1]).split(",")] for name, *rest in parts]
            rows.insert(0, ["name", *"rgb" * any(len(row) > 2 for row in rows)])
        heads, *lines = ([c.strip() for c in row] for row in rows if "".join(row).strip())
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"cannot read {path} ({one_line(error)}); {remedy}") from None
    table: Table = []
    for line in lines:
        entry = dict(zip(map(str.lower, heads), line, strict=False))
        color = [entry.get(channel, "") for channel in "rgb"] if "r" in entry else []
        if not entry.get("name") or not all(c.isdecimal() and int(c) < 256 for c in color):
            raise InputError(
                f"{path}: {','.join(line)!r} is no class with levels of 0 to 255; {remedy}"
            )
        table.append(
            (
                class_name(entry["name"]),
                int.from_bytes(bytes(map(int, color)), "big") if color else None,
            )
        )
    if not table:
        raise InputError(f"{path} lists no classes; {remedy}")
    return table


def mask_values(mask: Path, with_palette: bool) -> tuple[np.ndarray, bool]:
    """Each pixel's colour as one number, or else its one value; and whether they are colours."""
    with open_raster(mask) as raster:
        check_image_size(*raster.size)
        if raster.bands == 3 and (with_palette or raster.dataset.count > 1):
            raster.set_full_scales(())
            colors = raster.read((0, 0, *raster.size), raster.size)
            return colors.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32), True
        return raster.dataset.read(1), False


def class_map(
    mask: Path, table: Table, classes: tuple[str, ...], of_fruit: bool = False
) -> np.ndarray:
    """From colours; or from one band, or a palette's indices, which count the table's lines."""
    values, by_color = mask_values(mask, table[0][1] is not None)
    labels = np.full(values.shape, UNLABELLED, np.int32)
    stray = (values != (VOID if by_color else NO_DATA)) & ((values != 0) | (not of_fruit))
    for line, (name, color) in enumerate(table):
        # A line without a colour is a shade of grey or red, or has that of Pascal VOC's palette.
        colors = (line * 0x010101, line << 16, _voc_color(line)) if color is None else color
        here = np.isin(values, colors if by_color else line)
        labels[here], stray = classes.index(name) if name in classes else UNLABELLED, stray & ~here
    if stray.sum() > (np.sum(labels >= 0) / 4 if of_fruit else stray.size / 2):
        raise InputError(f"much of {mask} has values that the table of classes lacks; list them")
    return labels


def _voc_color(index: int) -> int:
    """The index's bits are dealt out to red, green and blue, from their highest down."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))
