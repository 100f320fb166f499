import csv
import json

import cv2
import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine, from_origin
from scipy.spatial import KDTree
from support import DATA, needs_data, orchard, planted
from typer.testing import CliRunner

from orchard_perception.api import OrchardError, Settings, Surveyor
from orchard_perception.cli.main import app
from orchard_perception.inference.quiet_openvino import openvino
from orchard_perception.survey import mosaic, surveyor
from orchard_perception.survey.ground import Ground
from orchard_perception.survey.raster import open_raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
COLOR, CENTERS = planted()
UTM = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_000_000, 0.1, 0.1)}


def write(path, pixels=COLOR, colormap=None, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(path, "w", dtype=bands.dtype, **shape, **UTM | profile) as file:
        file.write(bands)
        if colormap:
            file.write_colormap(1, colormap)
    return path


def survey(image, *options):
    out = image.parent / "out"
    arguments = ["survey", image, "--out", out, *options]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    with rasterio.open(out / "classes.tif") as file:
        return json.loads((out / "summary.json").read_text()), file.read(1), out


def points(path, *names):
    return np.array(
        [[float(row[n]) for n in names] for row in csv.DictReader(path.read_text().splitlines())]
    )


def test_every_tree_and_the_gap_are_mapped_once_across_tiles_and_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(surveyor, "_BLOCK_PX", 200)
    facts, classes, out = survey(write(tmp_path / "<b>.tif"))
    assert (facts["trees"], facts["rows"], facts["gaps"]) == (len(CENTERS), 7, 1)
    found = points(out / "trees.csv", "x_px", "y_px", "x_map", "y_map", "crown_width_m")
    assert KDTree(found[:, :2]).query(CENTERS)[0].max() < 4
    assert found[:, 2:4] == pytest.approx(
        (500_000, 5_000_000) + found[:, :2] * (0.1, -0.1), abs=0.01
    )
    assert np.median(found[:, 4]) == pytest.approx(4, abs=0.3)
    assert facts["classes"] == ["background", "crown"] and classes.shape == COLOR.shape[:2]
    assert facts["area_m2"]["crown"] == pytest.approx((classes == 1).sum() / 100, rel=0.001)
    with rasterio.open(out / "classes.tif") as file:
        assert (file.crs, file.transform) == tuple(UTM.values())
    (gap,) = json.loads((out / "gaps.geojson").read_text())["features"]
    assert gap["geometry"]["coordinates"] == pytest.approx((3.000494, 45.153116), abs=1e-5)
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;.tif" in page and "data:image/jpeg" in page and "<svg" in page


@pytest.mark.parametrize("pixel_m", [0.04, 0.25])
def test_a_photo_at_another_resolution_gives_the_same_trees_and_no_place_on_earth(
    tmp_path, pixel_m
):
    cv2.imwrite(str(photo := tmp_path / "a.JPG"), planted(pixel_m=pixel_m)[0][..., ::-1])
    with pytest.raises(OrchardError, match="pixel size is unknown; give --pixel-size"):
        survey(photo)
    facts, _, out = survey(photo, "--pixel-size", pixel_m)
    features = json.loads((out / "trees.geojson").read_text())["features"]
    assert facts["trees"] == len(features) == len(CENTERS)
    assert {feature["geometry"] for feature in features} == {None}


@pytest.mark.parametrize("how", ["alpha", "nodata"])
def test_where_there_is_no_data_there_is_no_class_and_no_tree(tmp_path, how):
    valid = np.indices(COLOR.shape[:2])[1, ..., None] < 400
    with_alpha = np.dstack([COLOR, valid * np.uint8(255)])
    options = {"pixels": with_alpha} if how == "alpha" else {"pixels": COLOR * valid, "nodata": 0}
    facts, classes, out = survey(write(tmp_path / "a.tif", **options))
    assert (
        np.array_equal(classes == 255, ~valid[..., 0]) and facts["no_data_pixels"] == (~valid).sum()
    )
    assert len(xs := points(out / "trees.csv", "x_px")) > 30 and xs.max() < 400


@pytest.mark.parametrize(
    "form",
    [
        {"tiled": True, "bigtiff": "yes", "compress": "lzw"},
        {"interleave": "band", "blockysize": 1},
        {"pixels": COLOR.astype(np.uint16) * 257},
        {"pixels": (COLOR * (4095 / 255)).round().astype(np.uint16)},
        {"driver": "PNG"},
    ],
)
def test_each_form_of_file_gives_the_same_pixels(tmp_path, form):
    with open_raster(write(tmp_path / "a.tif", **form), 3) as raster:
        raster.set_full_scales(())
        assert np.array_equal(raster.read((10, 20, 300, 200), raster.size), COLOR[20:200, 10:300])


def test_a_fourth_band_is_infrared_or_alpha_by_what_it_holds(tmp_path):
    with open_raster(write(tmp_path / "a.tif", COLOR[..., [0, 1, 2, 1]])) as raster:
        assert raster.bands == 4
    opaque = write(tmp_path / "b.tif", np.dstack([COLOR, np.full_like(COLOR[..., 0], 255)]))
    with pytest.raises(OrchardError, match="gives 3 bands"), open_raster(opaque, 4):
        pass


def test_a_palette_gives_its_colours(tmp_path):
    indices, colors = COLOR[..., 0] // 128, {0: (1, 90, 3, 255), 1: (200, 100, 50, 255)}
    with open_raster(write(tmp_path / "a.tif", indices, colors), 3) as raster:
        raster.set_full_scales(())
        expected = np.array(list(colors.values()))[indices, :3]
        assert np.array_equal(raster.read((0, 0, *raster.size), raster.size), expected)


@pytest.mark.parametrize(
    ("crs", "transform", "area_m2"),
    [
        ("EPSG:4326", from_origin(10, 60, 1e-6, 1e-6), 0.111412 * 0.0558),
        ("EPSG:2227", from_origin(6_500_000, 2_000_000, 0.5, 0.5), 0.1524**2),
        ("EPSG:3857", from_origin(0, 8_399_738, 0.2, 0.2), 0.01 * 1.0034),  # at 60 degrees north
        ("EPSG:32631", UTM["transform"] @ Affine.rotation(30), 0.01),
    ],
)
def test_areas_are_square_metres_on_the_ground(tmp_path, crs, transform, area_m2):
    with open_raster(write(tmp_path / "a.tif", crs=crs, transform=transform)) as raster:
        assert Ground.of(raster, None).pixel_area_m2 == pytest.approx(area_m2, rel=0.001)


def huge(path):
    size = {"width": 300_000, "height": 300_000, "blockxsize": 8192, "blockysize": 8192}
    rasterio.open(path, "w", count=3, dtype="uint8", tiled=True, sparse_ok=True, **size).close()


def cut(path, **profile):
    path.write_bytes((whole := write(path, **profile).read_bytes())[: len(whole) // 2])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: write(path, COLOR[..., 0]), "gives 1 bands, but the weights take 3"),
        (lambda path: write(path, COLOR.astype("float32")), "holds float32"),
        (lambda path: write(path, transform=from_origin(5e5, 5e6, 10, 10)), "spans 0.4 px"),
        (
            lambda path: path.write_text('<VRTDataset rasterXSize="9" rasterYSize="9"/>'),
            "no GeoTIFF",
        ),
        (cut, "truncated"),
        (lambda path: cut(path, driver="JPEG"), "truncated"),
        (lambda path: cut(path, driver="PNG"), "truncated"),
        (huge, "past the limit"),
    ],
)
def test_a_bad_raster_is_named_and_leaves_nothing(tmp_path, make, cause):
    make(tmp_path / "a.tif")
    with pytest.raises(OrchardError, match=cause):
        survey(tmp_path / "a.tif")
    assert not list(tmp_path.glob("out/*"))


def test_an_interrupted_survey_leaves_the_earlier_one_as_it_was(tmp_path, monkeypatch):
    def interrupt(*_):
        raise RuntimeError("stopped")

    *_, out = survey(image := write(tmp_path / "a.tif"))
    before = {path: path.read_bytes() for path in out.iterdir()}
    monkeypatch.setattr(mosaic, "find_rows", interrupt)
    with pytest.raises(RuntimeError, match="stopped"):
        survey(image, "--crown-width", 6)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize("model", ["la_dpv3", "deeplab_ca_sge"])
def test_the_tuned_engine_and_the_onnx_file_agree_with_eager_torch(model, tmp_path):
    tuned, eager = (Surveyor(Settings(model=model, engine=name)) for name in ("tuned", "eager"))
    tile = COLOR[:512, :512].copy()
    logits = [each.engine(tile[None])[0].ravel() for each in (tuned, eager)]
    assert np.corrcoef(logits)[0, 1] > 0.95
    CliRunner().invoke(
        app, ["export", "--model", model, "--out", str(tmp_path)], catch_exceptions=False
    )
    run = openvino.compile_model(
        tmp_path / f"{model}.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    assert run(tile[None].astype("float32"))["classes"] == pytest.approx(
        eager.engine(tile[None])[0], abs=0.01
    )


def test_each_command_sends_the_other_kind_of_model_to_the_other(tmp_path):
    image = write(tmp_path / "a.tif")
    assert (
        "'orchard survey'" in orchard("run", image, "--model", "la_dpv3", "--out", tmp_path).stderr
    )
    with pytest.raises(OrchardError, match="finds fruit; choose la_dpv3"):
        survey(image, "--model", "orchardnet")


@needs_data
@pytest.mark.parametrize(
    ("model", "data", "least"),
    [
        ("la_dpv3", "trees-denmark", {"crown IoU": 0.66, "tree F1": 0.8}),
        ("deeplab_ca_sge", "landcover", {"mean IoU": 0.65}),
    ],
)
def test_scores_on_what_was_kept_out(model, data, least, tmp_path):
    orchard("evaluate", "--model", model, "--data", DATA / data, "--out", tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert all(scores[name] >= value for name, value in least.items()), scores
