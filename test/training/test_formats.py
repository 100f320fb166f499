import base64
import json
import shutil
import unicodedata

import cv2
import numpy as np
import pytest
from PIL import Image
from support import DATA, full, needs_data

from orchard_perception.api import OrchardError
from orchard_perception.training.dataset import read_datasets, read_for_training

SIZE = 80, 60
FRUIT = [("poire mûre", (10, 20, 30, 44)), ("unripe", (60, 0, 80, 18))]
NAMES = [f"pêche {number}" for number in range(5)]


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def photos(folder, names=NAMES):
    folder.mkdir(parents=True, exist_ok=True)
    image = np.zeros((*SIZE[::-1], 3), np.uint8)
    image[20:44, 10:30] = 255
    for name in names:
        Image.fromarray(image).save(folder / f"{name}.jpg")


def coco(root):
    photos(root / "images" / "default")
    labels = [
        {"image_id": n, "category_id": 9 - c, "bbox": [x0, y0, x1 - x0, y1 - y0]}
        for n in range(5)
        for c, (_, (x0, y0, x1, y1)) in enumerate(FRUIT)
    ]
    images = [
        {"id": n, "file_name": f"C:\\data\\{name}.jpg", "width": 80, "height": 60}
        for n, name in enumerate(NAMES)
    ]
    categories = [{"id": 8, "name": FRUIT[1][0]}, {"id": 9, "name": FRUIT[0][0]}]
    values = {"categories": categories, "images": images[::-1], "annotations": labels}
    put(root / "annotations" / "instances_default.json", json.dumps(values, indent=1))


def voc(root):
    photos(root / "JPEGImages")
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x0}</xmin><ymin>{y0 or -2}</ymin>"
        f"<xmax>{x1}.0</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for label, (x0, y0, x1, y1) in FRUIT
    )
    head = "<filename>old.jpg</filename><size><width>0</width><height>0</height></size>"
    for name in NAMES:
        put(root / "Annotations" / f"{name}.xml", f"<annotation>{head}\n{objects}</annotation>")


def cvat(root):
    photos(root / "images")
    boxes = "".join(
        f'<box label="{label}" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>\n'
        for label, (x0, y0, x1, y1) in FRUIT
    )
    images = (f'<image name="{n}.jpg" width="80" height="60">\n{boxes}</image>\n' for n in NAMES)
    put(root / "annotations.xml", f"<annotations>\n{''.join(images)}</annotations>")


def labelme(root):
    photos(root)
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [box[2:], box[:2]]}
        for label, box in FRUIT
    ]
    for name in NAMES:
        file = {"shapes": shapes, "imagePath": f"{name}.jpg", "imageWidth": 80, "imageHeight": 60}
        put(root / f"{name}.json", json.dumps(file, indent=1))


def darknet(root, images="obj_train_data", labels="obj_train_data"):
    photos(root / images)
    lines = [
        f"{2 - c} {(x0 + x1) / 160} {(y0 + y1) / 120} {(x1 - x0) / 80} {(y1 - y0) / 60}\n"
        for c, (_, (x0, y0, x1, y1)) in enumerate(FRUIT)
    ]
    for name in NAMES:
        put(root / labels / f"{name}.txt", "".join(lines))
    put(root / "obj.names", "unused\nunripe\npoire mûre\n")


def yolo(root):
    darknet(root, "train/images", "train/labels")
    index = "path: D:\\sets\ntrain: ..\\train\\images\nnames: {1: unripe, 2: poire mûre}"
    put(root / "data.yaml", index)


def class_masks(root):
    photos(root / "JPEGImages")
    put(root / "labelmap.txt", "# a:b\nbackground:0,0,0::\npoire mûre:9,0,0::\nunripe:0,9,9::\n")
    mask = np.zeros((60, 80, 3), np.uint8)
    for color, (_, (x0, y0, x1, y1)) in zip(((9, 0, 0), (0, 9, 9)), FRUIT, strict=True):
        mask[y0:y1, x0:x1] = color
    (root / "SegmentationClass").mkdir()
    for name in NAMES:
        put(root / "Annotations" / f"{name}.xml", "<annotation></annotation>")
    for number, name in enumerate(NAMES):
        image = Image.fromarray(mask)
        # Pillow's default, an octree, would merge colours as close as these.
        paletted = image.quantize(method=Image.Quantize.MEDIANCUT)
        (paletted if number % 2 else image).save(root / "SegmentationClass" / f"{name}.png")


FORMATS = [coco, voc, cvat, labelme, darknet, yolo, class_masks]


def as_people_save_it(root):
    for file in [file for file in root.rglob("*") if file.is_file()]:
        if file.suffix == ".jpg":
            exif = Image.Exif()
            exif[0x0112] = 6
            Image.open(file).transpose(Image.Transpose.ROTATE_90).save(file, exif=exif)
            file.rename(file.with_name(unicodedata.normalize("NFD", file.stem) + ".JPG"))
        elif file.suffix != ".png":
            text = file.read_text("utf-8").replace("poire mû", "poire\xa0mu\u0302")
            file.write_text(text, "utf-8-sig", newline="\r\n")
            file.rename(file.with_suffix(file.suffix.upper()))
        for stray in ("Thumbs.db", f"._{file.name}", "notes.txt", "meta.json", "__MACOSX/a.xml"):
            put(file.parent / stray, '{"images": []}')


def fruit_in(dataset):
    samples = [image.load(dataset.classes) for image in dataset.images]
    assert all(sample.color[30, 20].min() > 200 for sample in samples)
    return [
        sorted(
            (dataset.classes[class_id], tuple(box.round(3)))
            for class_id, box in zip(sample.class_ids, sample.boxes_xyxy, strict=True)
        )
        for sample in samples
    ]


@pytest.mark.parametrize("is_clean", [True, False])
@pytest.mark.parametrize("write", FORMATS)
def test_the_same_boxes_in_any_format_are_the_same_data_set(tmp_path, write, is_clean):
    write(tmp_path / "my set")
    if not is_clean:
        as_people_save_it(tmp_path / "my set")
    data = read_for_training([tmp_path / "my set"])
    assert data.train.classes == data.val.classes == ("poire mûre", "unripe")
    assert fruit_in(data.train) == [FRUIT] * 4 and fruit_in(data.val) == [FRUIT]
    assert [image.path.stem[-1] for image in data.train.images + data.val.images] == list("01234")


@pytest.mark.parametrize(
    ("write", "old", "new", "count", "place"),
    [
        (coco, '"category_id": 8', '"category_id": 3', 6, r"default.json, line 55: category_id 3"),
        (voc, "<xmin>60", "<xmin>a", 5, r"1.xml, line 3: xmin must be a number"),
        (voc, "</annotation>", "", 5, r"1.xml, line 4: "),
        (cvat, 'ybr="18"', "", 5, r"annotations.xml, line 8: ybr"),
        (labelme, '"unripe"', '""', 5, r"1.json, line 17: label"),
        (labelme, '"unripe"', "", 5, r"1.json, line 18: Expecting value"),
        (darknet, "\n1 ", "\n3 ", 5, r"1.txt, line 2: the class index"),
    ],
)
def test_all_problems_are_named_at_once(tmp_path, write, old, new, count, place):
    write(root := tmp_path / "set")
    for file in root.rglob("*.[jxt][smx][olt]*"):
        put(file, file.read_text().replace(old, new))
    next(root.rglob("*0.jpg")).unlink()
    with pytest.raises(OrchardError, match=f"has {count} problems") as error:
        read_for_training([root])
    assert error.match(place)
    assert (
        "missing" in str(error.value) or "Expecting" in place or old == "</annotation>"
    )  # an unreadable file names none


@pytest.mark.parametrize("write", [voc, labelme, darknet])
def test_an_empty_label_file_means_no_fruit(tmp_path, write):
    write(root := tmp_path / "set")
    put(next(file for file in root.rglob("*1.*") if file.suffix != ".jpg"), "")
    assert fruit_in(read_for_training([root]).train) == [FRUIT, [], FRUIT, FRUIT]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_drawn_on_the_stored_pixels_turn_with_their_image(tmp_path, orientation):
    photos(tmp_path, ["a"])
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(tmp_path / "a.jpg").save(tmp_path / "a.jpg", exif=exif)
    shape = '<polygon label="x" points="10,20;30,20;30,44;10,44"/>'
    image = f'<image name="a.jpg" width="80" height="60">{shape}</image>'
    put(tmp_path / "labels.xml", f"<annotations>{image}</annotations>")
    sample = read_datasets([tmp_path], "all").images[0].load(("x",))
    assert np.array_equal(full(sample.masks[0], (60, 80)), sample.color[..., 0] > 127)
    assert tuple(sample.boxes_xyxy[0].round(6)) == sample.masks[0].box_xyxy


def test_labelme_3_has_polygons_in_vocs_file(tmp_path):
    photos(tmp_path, ["a"])
    points = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in ((2, 2), (9, 2), (9, 6), (2, 6)))
    fruit = f"<object><name>x</name><deleted>0</deleted><polygon>{points}</polygon></object>"
    put(tmp_path / "a.xml", f"<annotation>{fruit}{fruit.replace('>0<', '>1<')}</annotation>")
    sample = read_datasets([tmp_path], "all").images[0].load(("x",))
    assert [mask.area_px for mask in sample.masks] == [28]


def test_cvats_masks_ellipses_groups_and_tracks(tmp_path):
    photos(tmp_path / "images", ["frame_000003"])
    shapes = [
        '<mask rle="1, 2, 3" left="5" top="7" width="3" height="2"',
        '<ellipse cx="40" cy="30" rx="20" ry="10" rotation="90"',
        '<polygon group_id="2" points="0,50;4,50;4,54;0,54"',
        '<polygon group_id="2" points="9,50;13,50;13,54;9,54"',
        '<box outside="1" xtl="1" ytl="1" xbr="5" ybr="5"',
        '<points points="1,1"',
    ]
    tracks = "".join(f'<track label="x">{shape} frame="3"/></track>' for shape in shapes)
    put(tmp_path / "annotations.xml", f"<annotations>{tracks}</annotations>")
    sample = read_datasets([tmp_path], "all").images[0].load(("x",))
    assert sample.masks[0].box_xyxy == (6, 7, 8, 8) and sample.masks[2].area_px == 32
    assert sample.wholes[1].box_xyxy == (30, 10, 50, 50) and len(sample.masks) == 3


@pytest.mark.parametrize(
    ("values", "areas"),
    [([1, 1, 2, 3, 4, 5], [32, 16, 16, 16, 16]), ([255] * 6, [16] * 6), ([1, 2] * 3, None)],
)
def test_masks_without_a_table_hold_single_fruit_or_are_refused(tmp_path, values, areas):
    photos(tmp_path / "train" / "images", ["a"])
    mask = np.zeros((60, 80), np.uint8)
    for number, value in enumerate(values):
        mask[4:8, 10 * number : 10 * number + 4] = value
    (tmp_path / "train" / "masks").mkdir()
    cv2.imwrite(str(tmp_path / "train" / "masks" / "a.png"), mask)
    if areas is None:
        with pytest.raises(OrchardError, match="look like classes"):
            read_datasets([tmp_path], "train")
    else:
        sample = read_datasets([tmp_path], "train").images[0].load(("fruit",))
        assert [mask.area_px for mask in sample.masks] == areas


def test_a_table_without_colours_means_vocs_and_other_colours_are_refused(tmp_path):
    photos(tmp_path / "images", ["a"])
    put(tmp_path / "labelmap.txt", "background:::\nripe:::\nunripe:::")
    (tmp_path / "masks").mkdir()
    mask = np.zeros((60, 80, 3), np.uint8)
    mask[:9, :9] = 0, 128, 0
    Image.fromarray(mask).save(tmp_path / "masks" / "a.png")
    assert read_datasets([tmp_path], "all").images[0].resolved().labels == ("unripe",)
    mask[20:29, :9] = 0, 0, 128
    Image.fromarray(mask).save(tmp_path / "masks" / "a.png")
    with pytest.raises(OrchardError, match="table of classes lacks"):
        read_datasets([tmp_path], "all")


def test_linked_images_have_their_labels_beside_the_link(tmp_path):
    yolo(tmp_path / "set")
    (tmp_path / "set/train/images").rename(tmp_path / "images")
    (tmp_path / "set/train/images").symlink_to(tmp_path / "images")
    assert fruit_in(read_for_training([tmp_path / "set"]).val) == [FRUIT]


def test_a_sets_own_split_is_kept_and_shares_no_image(tmp_path):
    voc(tmp_path)
    put(tmp_path / "ImageSets/Main/trainval.txt", "\n".join(NAMES[:4]))
    put(tmp_path / "ImageSets/Main/val.txt", NAMES[1])
    put(tmp_path / "ImageSets/Main/test.txt", NAMES[4])
    data = read_for_training([tmp_path])
    assert [[i.path.stem[-1] for i in d.images] for d in (data.train, data.val)] == [
        [*"023"],
        ["1"],
    ]


@pytest.mark.parametrize(
    ("place", "pixels", "cause"),
    [
        ("depth/pêche 0.png", np.full((60, 80), 1500, np.uint16), None),
        ("images/pêche 0_depth.tif", np.full((60, 80), 1.5, np.float32), None),
        ("depth/pêche 0.png", np.full((60, 80), 150, np.uint8), "8-bit"),
        ("depth/pêche 0.png", np.full((30, 40), 1500, np.uint16), "align it"),
    ],
)
def test_depth_beside_an_image_is_read_in_metres_or_refused(tmp_path, place, pixels, cause):
    darknet(tmp_path, "images", "labels")
    (tmp_path / "depth").mkdir()
    Image.fromarray(pixels).save(tmp_path / place)
    assert len(read_datasets([tmp_path], "all").images) == 5
    if cause:
        with pytest.raises(OrchardError, match=cause):
            read_datasets([tmp_path], "all", with_depth=True)
    else:
        dataset = read_datasets([tmp_path], "all", with_depth=True)
        assert dataset.images[0].load(dataset.classes).depth_m == pytest.approx(1.5)


@needs_data
def test_real_exports_of_the_same_boxes_agree(tmp_path):
    boxes, found = shutil.copytree(DATA / "label-formats" / "boxes", tmp_path / "boxes"), []
    for folder in (boxes, *boxes.rglob("*")):
        folder.chmod(0o755)
    real = {f.stem: json.loads(f.read_text()) for f in (boxes / "labelme_format").iterdir()}
    listed = json.loads((boxes / "coco_format_v1" / "instances_default.json").read_text())
    (boxes / "images").mkdir()
    for image in listed["images"]:
        file = boxes / "images" / image["file_name"]
        Image.new("L", (image["width"], image["height"])).save(file)
        if file.stem in real:
            file.write_bytes(base64.b64decode(real[file.stem]["imageData"]))
            shutil.copy(file, boxes / "yolo_format" / "obj_train_data")
    for folder in boxes.glob("*_format*"):
        images = [i for i in read_datasets([folder], "all").images if i.path.stem in real]
        rows = [
            (image.path.stem, label, *(box * (image.size * 2)).round())
            for image in images
            for label, box in zip(image.labels, image.unit_boxes_xyxy, strict=True)
        ]
        found.append(sorted(rows))
    assert len(found) == 5 and len(found[0]) == 8 and all(each == found[0] for each in found)


def test_a_missing_image_is_not_taken_from_an_unrelated_folder_next_door(tmp_path):
    voc(tmp_path / "set")
    (tmp_path / "set" / "JPEGImages" / "pêche 0.jpg").unlink()
    photos(tmp_path / "images")
    with pytest.raises(OrchardError, match="missing"):
        read_datasets([tmp_path / "set"], "all")
