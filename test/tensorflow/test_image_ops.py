"""tf.image and its gradient ops."""

import itertools
from functools import partial

import numpy as np
import pytest
from tf_support import (
    Case,
    compare,
    floats,
    integers,
    opened,
    tf,
    uniform,
    with_gradient_ops,
)

raw = tf.raw_ops
IMAGE = opened(floats(2, 7, 6, 3), 0, 1, 2)
BYTES = opened(integers(0, 256, 2, 7, 6, 3, dtype=np.uint8), 0)


def resize(op, x, size, **options):
    return op(images=x, size=size, **options)


@pytest.mark.parametrize("method", ["NearestNeighbor", "Bilinear", "Bicubic"])
def test_interpolation(method):
    op = partial(resize, getattr(raw, f"Resize{method}"))
    mappings = {
        "legacy": {},
        "aligned": {"align_corners": True},
        "centered": {"half_pixel_centers": True},
    }
    cases = {
        f"{name}_{size[0]}": Case(partial(op, size=size, **options), IMAGE)
        for (name, options), size in itertools.product(
            mappings.items(), [(14, 4), (1, 11)]
        )
    }
    doubled = Case(
        lambda x: op(x, tf.shape(x)[1:3] * 2, half_pixel_centers=True), IMAGE
    )
    compare(
        with_gradient_ops(cases | {"doubled": doubled}, second_order=False)
        | {"bytes": Case(partial(op, size=(9, 3)), BYTES)}
    )


def test_ties_of_nearest_neighbours():
    def resize_rows(x, options):
        sizes = [(size, 1) for size in (2, 3, 10, 26, 82, 110, 14 * 41, 14 * 47)]
        return [resize(raw.ResizeNearestNeighbor, x, size, **options) for size in sizes]

    rows = opened(np.arange(14, dtype=np.int32).reshape(1, 14, 1, 1), 1)
    options = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    compare(
        {
            f"c{i}": Case(partial(resize_rows, options=o), rows)
            for i, o in enumerate(options)
        }
    )


def test_area():
    cases = {
        f"a{size[0]}_{int(aligned)}": Case(
            partial(resize, raw.ResizeArea, size=size, align_corners=aligned),
            IMAGE,
            gradients=False,
        )
        for size in [(3, 3), (1, 13), (7, 4)]
        for aligned in (False, True)
    }
    compare(cases)


def test_filters():
    methods = [
        "bilinear",
        "bicubic",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ]
    cases = {
        method: Case(
            partial(tf.image.resize, size=(3, 11), method=method, antialias=True), IMAGE
        )
        for method in methods
    }

    def shifted(x, kernel, antialias):
        return raw.ScaleAndTranslate(
            images=x,
            size=(6, 9),
            scale=(0.6, 1.5),
            translation=(1.25, -2.0),
            kernel_type=kernel,
            antialias=antialias,
        )

    for kernel, antialias in [("box", True), ("lanczos1", False), ("triangle", False)]:
        cases[kernel] = Case(
            partial(shifted, kernel=kernel, antialias=antialias), IMAGE
        )
    taped = with_gradient_ops({"taped": cases["bicubic"]}, second_order=False)
    compare(cases | taped)


def test_colours():
    colours = uniform(0, 1, 2, 4, 5, 3)
    special = colours.copy()
    special[0, 0] = [[0, 0, 0], [1, 1, 1], [1, 1, 0], [0, 1, 1], [0.5, 0, 0.5]]
    colours, special = opened(colours, 0, 1, 2), opened(special, 0)
    plain = partial(Case, gradients=False)
    compare(
        {
            "to_hsv": Case(tf.image.rgb_to_hsv, colours),
            "special": plain(tf.image.rgb_to_hsv, special),
            "to_rgb": plain(tf.image.hsv_to_rgb, special),
            "hue": plain(partial(tf.image.adjust_hue, delta=-0.3), special),
            "pale": plain(
                partial(tf.image.adjust_saturation, saturation_factor=0.4), special
            ),
            "vivid": plain(
                partial(tf.image.adjust_saturation, saturation_factor=2.5), special
            ),
            "contrast": Case(tf.image.adjust_contrast, colours, np.float32(1.7)),
        }
    )


def test_projections():
    matrices = np.float32(
        [
            [1.3, 0.4, -9.2, -0.3, 0.9, 1.1, 0.01, -0.02],
            [0.7, -2.1, 8.3, 1.7, 1.2, -4.4, 0, 0],
        ]
    )

    def project(x, matrices, interpolation, fill):
        return raw.ImageProjectiveTransformV3(
            images=x,
            transforms=matrices,
            output_shape=(8, 5),
            fill_value=2.0,
            interpolation=interpolation,
            fill_mode=fill,
        )

    def second(x):
        return raw.ImageProjectiveTransformV2(
            images=x,
            transforms=matrices[1:],
            output_shape=tf.shape(x)[1:3],
            interpolation="BILINEAR",
        )

    cases = {
        f"{interpolation}_{fill}".lower(): Case(
            partial(project, interpolation=interpolation, fill=fill),
            IMAGE,
            opened(matrices, 0),
            atol=1e-4,
        )
        for interpolation in ("NEAREST", "BILINEAR")
        for fill in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    }
    whole = partial(project, interpolation="NEAREST", fill="CONSTANT")
    compare(
        cases
        | {
            "second": Case(second, IMAGE, atol=1e-4),
            "bytes": Case(whole, BYTES, matrices, gradients=False),
        }
    )


def test_crops():
    boxes = opened(
        np.float32(
            [
                [0.11, 0.23, 0.87, 0.69],
                [0.93, -0.21, 0.27, 1.13],
                [0.31, 0.03, 0.45, 0.97],
            ]
        ),
        0,
    )
    sources = opened(np.int32([1, 0, 1]))
    crop = partial(tf.image.crop_and_resize, crop_size=(4, 5), extrapolation_value=3)
    cases = {
        "bilinear": Case(crop, IMAGE, boxes, sources),
        "single": Case(partial(crop, crop_size=(1, 3)), IMAGE, boxes, sources),
        "nearest": Case(partial(crop, method="nearest"), IMAGE, boxes, sources),
    }
    compare(
        with_gradient_ops(cases, second_order=False)
        | {"bytes": Case(crop, BYTES, boxes, sources, gradients=False)}
    )
