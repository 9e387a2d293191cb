"""Non-maximum suppression and region pooling, from ONNX."""

import numpy as np
import pytest
from c_models import PROGRAMS, compile_detector, link, run
from harness import (
    Graph,
    also_on_the_emulator,
    assert_same,
    compare,
    floats,
    in_every_mode,
    in_open_mode_first,
    integers,
    onnx_runtime,
    refuse,
    run_kiln,
    with_extra_flags,
)

pytestmark = also_on_the_emulator(every=20)


def grid_boxes(*shape):
    """On whole numbers, so some are empty, and some overlap by just a half."""
    return integers(0, 8, *shape, 4).astype(np.float32)


@in_every_mode
def test_suppression_breaks_ties_as_onnx_runtime_does(flags):
    g = Graph()
    boxes = g.input(grid_boxes(2, 67), ["batch", "n", 4])
    ties = integers(-3, 4, 2, 3, 67).astype(np.float32)
    ties[0, 0, :3] = -0.0, -np.inf, np.inf
    scores = g.input(ties, ["batch", "classes", "n"])
    g.NonMaxSuppression(boxes, scores, [2**63 - 1], [0.5])
    g.NonMaxSuppression(boxes, scores, [5], [0.25], [0.0], center_point_box=1)
    rules = np.int64([7]), np.float32([0.1]), np.float32([2])
    g.NonMaxSuppression(boxes, scores, *map(g.input, rules))
    g.NonMaxSuppression(boxes, scores, [4], [1.0], [np.inf])
    g.NonMaxSuppression(boxes, scores, [-1])
    g.NonMaxSuppression(boxes, scores)
    compare(g, flags)


@pytest.mark.parametrize("count", [0, 1, 2, 3001])
def test_suppression_of_many_classes(count):
    g = Graph()
    corners = 100 * floats(1, count, 2)
    boxes = np.concatenate([corners, corners + 50 + 9 * floats(1, count, 2, seed=1)], 2)
    boxes = g.input(boxes, [1, "n", 4])
    scores = g.input(floats(1, 80, count), [1, 80, "n"])
    g.NonMaxSuppression(boxes, scores, [100], [0.45], [0.5])
    compare(g, ["--keep-dims"])


def test_suppression_refuses_a_bad_overlap():
    g = Graph()
    boxes, scores = g.input(grid_boxes(1, 3)), g.input(floats(1, 1, 3))
    g.NonMaxSuppression(boxes, scores, [1], g.input(np.float32([1.5])), name="prune")
    refuse(g, [], "'prune'", "iou_threshold must be from 0 to 1")


# Inside, partly and wholly outside, empty, and turned over.
REGIONS = np.float32(
    [
        [1.5, 2, 14.2, 17],
        [-6, -3, 9, 30],
        [40, 40, 50, 45],
        [5, 5, 5, 5],
        [12, 9, 3, 2],
        [0, 3, 21, 4],
    ]
)
IMAGES = np.int64([1, 0, 1, 1, 0, 0])


@in_open_mode_first
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(flags, mode):
    g = Graph()
    x = g.input(floats(2, 5, 9, 11), ["n", 5, "h", "w"])
    regions = g.input(REGIONS, ["r", 4]), g.input(IMAGES, ["r"])
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "mode": mode}
    for samples, mapping in (0, "half_pixel"), (2, "output_half_pixel"):
        bins |= {"sampling_ratio": samples, "coordinate_transformation_mode": mapping}
        g.RoiAlign(x, *regions, **bins)
    compare(g, flags)


@in_open_mode_first
def test_max_roi_pool(flags):
    g = Graph()
    x = g.input(floats(2, 5, 9, 11), ["n", 5, "h", "w"])
    regions = g.input(np.float32(np.c_[IMAGES, REGIONS]), ["r", 5])
    g.MaxRoiPool(x, regions, pooled_shape=[2, 3], spatial_scale=0.5)
    compare(g, flags)


def test_roi_align_of_no_regions_or_a_missing_image():
    def align(count, images):
        g = Graph()
        regions = g.input(REGIONS[:count], ["r", 4]), g.input(images[:count], ["r"])
        g.RoiAlign(g.input(floats(2, 3, 4, 4)), *regions)
        return g

    compare(align(0, IMAGES), ["--keep-dims"])
    refuse(align(2, IMAGES + 1), [], "index 2 is out of range")


def test_the_gradient_of_roi_align():
    """The op is linear, so its results for each single pixel give the gradient."""

    def align(images):
        g = Graph()
        x = g.input(images, [1, "c", 3, 4])
        return g, x, g.RoiAlign(x, REGIONS / 4, IMAGES * 0, output_height=2)

    g, _, _ = align(np.eye(12, dtype=np.float32).reshape(1, 12, 3, 4))
    expected = onnx_runtime(g.model(), g.feeds)[0].sum((0, 2, 3))
    g, x, y = align(floats(1, 1, 3, 4))
    by = run_kiln(g.model(), g.feeds, ["--grad", y, "--wrt", x], [f"grad.{x}"])
    assert_same(by[f"grad.{x}"].ravel(), expected)


def test_a_c_program_reads_detections(tmp_path):
    detector = compile_detector(tmp_path, *with_extra_flags([]))
    run(link(PROGRAMS / "detect.c", detector))
