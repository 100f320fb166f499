import numpy as np
import pytest
from scipy.spatial import KDTree

from orchard_perception.inference.tiling import TiledMaps
from orchard_perception.survey.crowns import find_trees
from orchard_perception.survey.rows import find_rows


def turned(points, degrees):
    turn = np.exp(1j * np.radians(degrees))
    return (np.array([complex(*point) for point in points]) * turn).view(float).reshape(-1, 2)


def maps_of(centers, radius):
    cells = np.dstack(np.mgrid[:160, :160][::-1]) + 0.5
    distances = KDTree(centers).query(cells)[0].astype(np.float32)
    return radius - distances, 6 * (0.5 - distances / radius)


def assert_same_places(found, expected, tolerance):
    assert len(found) == len(expected) and KDTree(found).query(expected)[0].max() < tolerance


@pytest.mark.parametrize("degrees", range(0, 180, 23))
def test_the_papers_mixture_splits_a_touching_row_at_any_angle(degrees):
    centers = 80 + turned([(12 * n, 0) for n in range(-4, 5)], degrees)
    assert_same_places(find_trees(maps_of(centers, 7)[0], None, 14).centers_px, centers, 2)


def test_cores_split_crowns_that_touch_in_both_directions():
    centers = 80 + turned(11 * (np.argwhere(np.ones((6, 6))) - 2.5), 31)
    assert_same_places(find_trees(*maps_of(centers, 8), 14).centers_px, centers, 1.5)


@pytest.mark.parametrize("seed", range(12))
def test_rows_and_their_gaps_at_any_angle_in_two_blocks(seed):
    rng, trees, gaps = np.random.default_rng(seed), [], []
    for offset, steps in ((0, (4, 6)), (400, (5, 5 + 2 * (seed % 2)))):
        grid = offset + turned(np.argwhere(np.ones((25, 8))) * steps, rng.uniform(0, 180))
        missing = np.isin(np.arange(200), (42, 50, 101, 163))
        trees += list(grid[~missing] + rng.normal(0, 0.2, (196, 2)))
        gaps += list(grid[missing])
    rows = find_rows(np.array(trees) * 10, np.eye(2) / 10)
    assert_same_places(rows.gaps_px / 10, gaps, 1)
    assert len(rows.members) in ((16,) if seed % 2 else (16, 33))  # a square grid has two ways


@pytest.mark.parametrize("count", [0, 1, 6, 2000])
def test_a_wild_wood_has_next_to_no_gaps(count):
    trees = np.random.default_rng(0).uniform(0, 300, (count, 2))
    assert len(find_rows(trees, np.eye(2)).gaps_px) <= count / 100


@pytest.mark.parametrize("size", [(32, 32), (256, 1056), (992, 608)])
def test_tiles_blend_into_the_whole_image_without_a_step(size):
    whole = np.random.default_rng(0).random((2, size[1] // 4, size[0] // 4), np.float32)

    def infer(tiles):
        for number, (left, top, right, bottom) in enumerate(tiles):
            tile = whole[:, top // 4 : bottom // 4, left // 4 : right // 4].copy()
            tile[1] = number % 2  # as if neighbours disagreed entirely
            yield tile

    maps, (_, height, width) = TiledMaps(size, 256, infer), whole.shape
    parts = [maps.over((0, top, width, min(top + 50, height))) for top in range(0, height, 50)]
    same, blend = np.concatenate(parts, 1)
    assert same == pytest.approx(whole[0], abs=1e-5)
    assert max(np.abs(np.diff(blend, axis=axis)).max() for axis in (0, 1)) < 0.15
