"""tf.nn and its gradient ops."""

import re
from functools import partial

import numpy as np
import pytest
from tf_support import (
    Case,
    call_kiln,
    compare,
    floats,
    integers,
    opened,
    prepared,
    refuse,
    tf,
    uniform,
    with_gradient_ops,
)

raw = tf.raw_ops
KINKS = np.float32([-30, -6, -1, -0.0, 0, 1e-3, 1, 6, 6.5, 30])


def image(*shape):
    """Channels last, with an open batch and open spatial sizes."""
    return opened(floats(*shape), *range(len(shape) - 1))


def planes(*shape):
    """The same with channels first."""
    return opened(floats(*shape), 0, *range(2, len(shape)))


def test_activations():
    names = ["relu", "relu6", "leaky_relu", "elu", "selu", "softplus", "softsign"]
    cases = {name: Case(getattr(tf.nn, name), opened(KINKS)) for name in names}
    cases["steep"] = Case(partial(tf.nn.leaky_relu, alpha=1.5), KINKS)
    cases["softmax"] = Case(tf.nn.softmax, opened(floats(2, 3, 5)))
    cases["log_softmax"] = Case(partial(tf.nn.log_softmax, axis=1), floats(2, 3, 5))
    cases["l2"] = Case(tf.nn.l2_loss, opened(floats(3, 5)))
    for layout, shape in [
        ("NHWC", (2, 3)),
        ("NCHW", (2, 3, 5)),
        ("NCHW", (2, 3, 4, 5)),
    ]:
        add = partial(tf.nn.bias_add, data_format=layout)
        cases[f"bias{len(shape)}"] = Case(add, opened(floats(*shape), 0), floats(3))
    softsign = {"softsign": cases.pop("softsign")}
    compare(with_gradient_ops(cases) | with_gradient_ops(softsign, False))


def test_cross_entropies():
    logits = opened(floats(4, 5) * 20, 0)
    dense = raw.SoftmaxCrossEntropyWithLogits
    sparse = raw.SparseSoftmaxCrossEntropyWithLogits
    labels = opened(integers(0, 5, 4))
    cases = {
        # These labels do not add up to 1.
        "dense": Case(
            lambda x, y: dense(features=x, labels=y), logits, uniform(0, 1, 4, 5)
        ),
        "sparse": Case(lambda x, y: sparse(features=x, labels=y), logits, labels),
        "sparse_rank3": Case(
            tf.nn.sparse_softmax_cross_entropy_with_logits,
            opened(integers(0, 5, 2, 3, dtype=np.int64)),
            opened(floats(2, 3, 5), 0, 1),
        ),
        "dense_axis": Case(
            partial(tf.nn.softmax_cross_entropy_with_logits, axis=1),
            opened(uniform(0, 1, 2, 3, 5), 0),
            opened(floats(2, 3, 5), 0),
        ),
    }
    compare(with_gradient_ops(cases))
    outside = Case(cases["sparse"].function, logits, np.int32([0, 5, 1, 1]))
    refuse(outside, "index 5 is out of range")


def test_ctc():
    def loss(logits, indices, values, lengths, **options):
        return raw.CTCLoss(
            inputs=logits,
            labels_indices=indices,
            labels_values=values,
            sequence_length=lengths,
            **options,
        ).loss

    def operands(*lengths):
        labels = [[0, 2, 2], [2], [1], [1, 1, 0, 2]]
        indices = [(i, j) for i, row in enumerate(labels) for j in range(len(row))]
        arrays = np.int64(indices), np.int32(sum(labels, [])), np.int32(lengths)
        return opened(floats(7, 4, 4), 0, 1), *(opened(x, 0) for x in arrays)

    enough = operands(7, 3, 1, 6)
    ignoring = partial(loss, ignore_longer_outputs_than_inputs=True)
    cases = {
        "plain": Case(loss, *enough),
        "collapsed": Case(partial(loss, preprocess_collapse_repeated=True), *enough),
        "unmerged": Case(partial(loss, ctc_merge_repeated=False), *enough),
    }
    # The first sequence has no frame for the blank between its equal labels.
    short = operands(3, 0, 2, 3)
    compare(with_gradient_ops(cases, False) | {"short": Case(ignoring, *short)})
    refuse(Case(loss, *short), "more labels than frames")


def convolutions():
    conv = tf.nn.conv2d
    explicit = [[0, 0], [2, 1], [0, 3], [0, 0]]
    yield "same", partial(conv, strides=2, padding="SAME"), (2, 7, 8, 3), (3, 4, 3, 5)
    yield (
        "valid",
        partial(conv, strides=[1, 3], padding="VALID"),
        (2, 7, 8, 3),
        (3, 2, 3, 5),
    )
    yield "skips", partial(conv, strides=3, padding="SAME"), (1, 8, 7, 3), (1, 2, 3, 2)
    yield (
        "explicit",
        partial(conv, strides=2, padding=explicit),
        (2, 5, 6, 2),
        (3, 4, 2, 3),
    )
    yield (
        "grouped",
        partial(conv, strides=1, padding="SAME"),
        (2, 5, 4, 6),
        (3, 3, 2, 9),
    )
    yield (
        "dilated",
        partial(conv, strides=1, padding="SAME", dilations=[2, 3]),
        (2, 7, 8, 3),
        (3, 2, 3, 4),
    )
    yield "line", partial(tf.nn.conv1d, stride=2, padding="SAME"), (2, 9, 3), (4, 3, 2)
    yield (
        "volume",
        partial(tf.nn.conv3d, strides=[1, 2, 1, 2, 1], padding="SAME"),
        (2, 5, 4, 6, 2),
        (3, 2, 3, 2, 3),
    )
    depthwise = partial(tf.nn.depthwise_conv2d, strides=[1, 2, 2, 1], padding="SAME")
    yield "depthwise", depthwise, (2, 7, 6, 3), (3, 3, 3, 1)
    yield "multiplier", partial(depthwise, padding=explicit), (2, 7, 6, 3), (2, 3, 3, 2)


def test_convolutions():
    cases = {
        name: Case(function, image(*x), floats(*w), xla=True)
        for name, function, x, w in convolutions()
    }
    compare(with_gradient_ops(cases, second_order=False))


def test_second_derivatives_of_convolutions():
    cases = {
        name: Case(function, image(*x), floats(*w))
        for name, function, x, w in convolutions()
        if name in ("same", "depthwise")
    }
    compare(with_gradient_ops(cases))


def test_channels_first():
    first = {"padding": "SAME", "data_format": "NCHW"}
    volume = {"padding": "SAME", "data_format": "NCDHW"}
    x, cube = planes(2, 4, 7, 6), planes(2, 2, 4, 5, 3)
    explicit = first | {"padding": [[0, 0], [0, 0], [1, 0], [2, 1]]}
    cases = {
        "conv": (partial(tf.nn.conv2d, strides=[2, 1], **first), x, floats(3, 2, 2, 6)),
        "explicit": (
            partial(tf.nn.conv2d, strides=1, **explicit),
            x,
            floats(3, 2, 4, 3),
        ),
        "depthwise": (
            partial(tf.nn.depthwise_conv2d, strides=[1, 1, 2, 2], **first),
            x,
            floats(3, 2, 4, 2),
        ),
        "volume": (
            partial(tf.nn.conv3d, strides=[1, 1, 2, 1, 2], **volume),
            cube,
            floats(2, 3, 2, 2, 3),
        ),
        "max": (partial(tf.nn.max_pool2d, ksize=[3, 2], strides=2, **first), x),
        "mean": (partial(tf.nn.avg_pool2d, ksize=[3, 2], strides=2, **first), x),
        "max3": (partial(tf.nn.max_pool3d, ksize=2, strides=[1, 2, 2], **volume), cube),
        "mean3": (
            partial(tf.nn.avg_pool3d, ksize=2, strides=[1, 2, 2], **volume),
            cube,
        ),
        "to_space": (
            partial(tf.nn.depth_to_space, block_size=2, data_format="NCHW"),
            planes(2, 8, 3, 2),
        ),
        "to_depth": (
            partial(tf.nn.space_to_depth, block_size=2, data_format="NCHW"),
            planes(2, 3, 4, 6),
        ),
    }
    cases = {name: Case(*parts, xla=True) for name, parts in cases.items()}
    compare(with_gradient_ops(cases, second_order=False))


def test_transposed_and_general_convolutions():
    def up(x, w, extra, padding):
        batch, height, width, _ = tf.unstack(tf.shape(x))
        shape = [batch, height * 2 + extra, width * 2 + extra, 4]
        return tf.nn.conv2d_transpose(x, w, shape, 2, padding)

    def general(x, w, layout):
        return raw.Conv(
            input=x,
            filter=w,
            strides=[1] * 4,
            padding="SAME",
            batch_dims=2,
            data_format=layout,
        )

    def general_first(x, w):
        y = general(tf.transpose(x, [0, 1, 3, 4, 2]), w, "CHANNELS_LAST")
        return tf.transpose(y, [0, 1, 4, 2, 3])

    def spatial_sizes(x, w):
        return raw.Conv2DBackpropInput(
            input_sizes=[5, 8],
            filter=w,
            out_backprop=x,
            strides=[1, 2, 2, 1],
            padding="SAME",
        )

    def second_versions(x, w, dy):
        options = {
            "input": x,
            "filter": w,
            "out_backprop": dy,
            "strides": [1, 2, 2, 1],
            "padding": "SAME",
        }
        return raw.Conv2DBackpropInputV2(**options), raw.Conv2DBackpropFilterV2(
            **options
        )

    def first_versions(x, w, dy):
        options = {"out_backprop": dy, "strides": [1, 2, 2, 1], "padding": "SAME"}
        return (
            raw.Conv2DBackpropInput(input_sizes=x.shape, filter=w, **options),
            raw.Conv2DBackpropFilter(input=x, filter_sizes=w.shape, **options),
        )

    x, w = image(2, 3, 4, 2), floats(3, 3, 4, 2)
    rows = opened(floats(2, 3, 4, 5, 4), 0)
    compare(
        {
            "even": Case(partial(up, extra=0, padding="SAME"), x, w),
            "odd": Case(partial(up, extra=-1, padding="SAME"), x, w),
            "valid": Case(partial(up, extra=2, padding="VALID"), x, w),
            "sizes": Case(spatial_sizes, opened(x.value, 0), w, gradients=False),
            "v2": Case(
                second_versions,
                floats(2, 5, 8, 4),
                w,
                x.value,
                reference=first_versions,
            ),
            "general": Case(
                partial(general, layout="CHANNELS_LAST"),
                rows,
                floats(3, 2, 4, 6),
                gradients=False,
            ),
            "first": Case(
                partial(general, layout="CHANNELS_FIRST"),
                rows,
                floats(3, 2, 4, 6),
                gradients=False,
                reference=general_first,
            ),
        }
    )


def dilated_cases(make):
    conv = partial(tf.nn.convolution, padding="SAME")

    def biased(x, w, b):
        def inner(blocks, _, padding):
            return tf.nn.bias_add(tf.nn.conv2d(blocks, w, 1, padding), b)

        return tf.nn.with_space_to_batch(x, [2, 2], "SAME", inner, [3, 3])

    depthwise = partial(tf.nn.depthwise_conv2d, strides=[1] * 4, padding="SAME")
    pool = partial(tf.nn.pool, window_shape=[2, 3], dilations=[3, 2], padding="VALID")
    x, w = make(2, 7, 8, 3), floats(3, 2, 3, 4)
    return {
        "same": Case(partial(conv, dilations=[2, 3]), x, w),
        "valid": Case(partial(conv, dilations=2, padding="VALID"), x, w),
        "one_axis": Case(partial(conv, dilations=[1, 2]), x, w),
        "wide": Case(partial(conv, dilations=9), x, w),
        "line": Case(partial(conv, dilations=3), make(2, 10, 3), floats(3, 3, 2)),
        "short_line": Case(partial(conv, dilations=4), make(1, 3, 1), floats(2, 1, 1)),
        "volume": Case(
            partial(conv, dilations=2), make(1, 5, 3, 4, 2), floats(2, 2, 3, 2, 3)
        ),
        "depthwise": Case(partial(depthwise, dilations=[2, 2]), x, floats(3, 3, 3, 2)),
        "biased": Case(biased, x, floats(3, 3, 3, 4), floats(4)),
        "max": Case(partial(pool, pooling_type="MAX"), x),
        "mean": Case(partial(pool, pooling_type="AVG"), x),
        "first": Case(
            partial(conv, dilations=2, data_format="NCW"),
            opened(floats(2, 3, 9), 0),
            floats(3, 3, 2),
            xla=True,
        ),
    }


@pytest.mark.parametrize("make", [floats, image])
def test_dilated_ops_are_one_op_again(make):
    cases = dilated_cases(make)
    compare(cases)
    with prepared(cases) as folder:
        graph = call_kiln("compile", folder / "model", "--emit", "graph")
    dilations = re.findall(r"kiln\.(?:conv|pool) .* dilations \[([^]]*)]", graph)
    assert len(dilations) == len(cases)
    assert all(set(each.split(", ")) != {"1"} for each in dilations), dilations


def test_blocks():
    def strided_between(x, w):
        blocks = tf.space_to_batch(x, [2, 2], [[1, 0], [0, 0]])
        y = tf.nn.conv2d(blocks, w, 2, "SAME")
        return tf.batch_to_space(y, [2, 2], [[0, 1], [1, 0]])

    def other_blocks(x):
        blocks = tf.space_to_batch(x, [2, 1], [[1, 0], [0, 0]])
        return tf.batch_to_space(blocks, [1, 2], [[0, 0], [1, 2]])

    def cropped(x):
        blocks = tf.space_to_batch(x, [2, 4], [[2, 1], [0, 0]])
        return tf.batch_to_space(blocks, [2, 4], [[1, 3], [2, 0]])

    amounts = [[1, 0], [0, 2]]
    x = image(2, 7, 8, 3)
    cases = {
        "to_batch": Case(lambda x: tf.space_to_batch(x, [2, 5], amounts), x),
        "to_space": Case(
            lambda x: tf.batch_to_space(x, [2, 3], amounts), image(12, 2, 3, 2)
        ),
        "old_to_batch": Case(
            lambda x: raw.SpaceToBatch(input=x, paddings=amounts, block_size=2), x
        ),
        "old_to_space": Case(
            lambda x: raw.BatchToSpace(input=x, crops=amounts, block_size=2),
            image(8, 2, 3, 2),
        ),
        "strided": Case(strided_between, x, floats(3, 3, 3, 2)),
        "other": Case(other_blocks, x),
        "cropped": Case(cropped, x),
        "to_depth": Case(
            partial(tf.nn.space_to_depth, block_size=2), image(2, 4, 6, 3)
        ),
        "from_depth": Case(
            partial(tf.nn.depth_to_space, block_size=3), image(2, 2, 3, 18)
        ),
        "dilated": dilated_cases(image)["same"],
    }
    compare(with_gradient_ops(cases, second_order=False))


def test_pools():
    ties = opened(np.round(floats(2, 7, 6, 3)), 0, 1, 2)
    x, cube = image(2, 7, 6, 3), image(2, 4, 5, 3, 2)

    def second(x):
        return raw.MaxPoolV2(
            input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding="SAME"
        )

    cases = {
        "tiles": Case(
            partial(tf.nn.max_pool2d, ksize=2, strides=2, padding="VALID"), ties
        ),
        "overlaps": Case(
            partial(tf.nn.max_pool2d, ksize=3, strides=2, padding="SAME"), ties
        ),
        "second": Case(second, x),
        "mean": Case(
            partial(tf.nn.avg_pool2d, ksize=[3, 2], strides=2, padding="SAME"), x
        ),
        "mean_valid": Case(
            partial(tf.nn.avg_pool2d, ksize=2, strides=3, padding="VALID"), x
        ),
        "mean3": Case(
            partial(tf.nn.avg_pool3d, ksize=2, strides=2, padding="SAME"), cube
        ),
    }
    explicit = [[0, 0], [1, 2], [0, 1], [0, 0]]
    first_order = {
        "max3": Case(
            partial(tf.nn.max_pool3d, ksize=3, strides=2, padding="SAME"), cube
        ),
        "explicit": Case(
            partial(tf.nn.max_pool2d, ksize=3, strides=2, padding=explicit), x
        ),
    }
    depth = partial(
        tf.nn.max_pool2d, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"
    )
    compare(
        with_gradient_ops(cases)
        | with_gradient_ops(first_order, second_order=False)
        | {"depth": Case(depth, image(2, 3, 2, 6), gradients=False)}
    )


def test_positions_of_maxima():
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    window3 = window | {"ksize": [1, 2, 2, 2, 1], "strides": [1, 1, 2, 2, 1]}

    def with_argmax(x, dx, batched):
        options = window | {"include_batch_in_index": batched}
        y, at = raw.MaxPoolWithArgmax(input=x, **options)
        return y, at, raw.MaxPoolGradWithArgmax(input=x, grad=y, argmax=at, **options)

    def grad_grad(x, dx, pool, op, window):
        return op(orig_input=x, orig_output=pool(x, **window), grad=dx, **window)

    def by_argmax(x, dx):
        _, at = raw.MaxPoolWithArgmax(input=x, **window)
        return raw.MaxPoolGradGradWithArgmax(input=x, grad=dx, argmax=at, **window)

    plain = partial(
        grad_grad, pool=tf.nn.max_pool2d, op=raw.MaxPoolGradGrad, window=window
    )
    volume = partial(
        grad_grad, pool=tf.nn.max_pool3d, op=raw.MaxPool3DGradGrad, window=window3
    )
    x = opened(np.round(floats(2, 7, 6, 3) * 2), 0, 1, 2), image(2, 7, 6, 3)
    cube = floats(2, 3, 4, 5, 2), floats(2, 3, 4, 5, 2, seed=1)
    case = partial(Case, gradients=False)
    compare(
        {
            "local": case(partial(with_argmax, batched=False), *x),
            "batched": case(partial(with_argmax, batched=True), *x),
            "grad_grad": case(plain, *x),
            "second": case(partial(plain, op=raw.MaxPoolGradGradV2), *x),
            "volume": case(volume, *cube),
            "by_argmax": case(by_argmax, *x, reference=plain),
        }
    )


def test_patches_and_morphology():
    window = {"strides": [1, 2, 1, 1], "padding": "SAME"}
    morphology = window | {"data_format": "NHWC", "dilations": [1, 1, 2, 1]}
    x, ties = image(2, 7, 6, 3), opened(np.round(floats(2, 7, 6, 3)), 0)
    cases = {
        "dilation": Case(partial(tf.nn.dilation2d, **morphology), x, floats(3, 2, 3)),
        "ties": Case(
            partial(tf.nn.dilation2d, **morphology),
            ties,
            np.zeros((2, 3, 3), np.float32),
        ),
        "erosion": Case(partial(tf.nn.erosion2d, **morphology), x, floats(3, 2, 3)),
        "lrn": Case(
            partial(tf.nn.lrn, depth_radius=2, bias=1.5, alpha=0.3, beta=0.75),
            image(2, 3, 2, 7),
        ),
        "lrn_defaults": Case(tf.nn.lrn, floats(2, 3, 2, 7)),
    }
    patches = partial(
        tf.image.extract_patches, sizes=[1, 3, 2, 1], rates=[1, 1, 2, 1], **window
    )
    volumes = partial(
        tf.extract_volume_patches,
        ksizes=[1, 2, 2, 3, 1],
        strides=[1, 1, 2, 2, 1],
        padding="SAME",
    )
    compare(
        with_gradient_ops(cases, second_order=False)
        | {"patches": Case(patches, x), "volumes": Case(volumes, image(2, 3, 4, 5, 2))}
    )


def test_batch_norms():
    def normalize(op, x, scale, offset, **options):
        mean, variance = np.float32([0.5, -1, 2]), np.float32([1, 0.25, 3])
        results = op(
            x=x, scale=scale, offset=offset, mean=mean, variance=variance, **options
        )
        return results[:3]

    third = partial(normalize, raw.FusedBatchNormV3, epsilon=1e-3)
    x, vectors = image(2, 4, 5, 3), (floats(3), floats(3, seed=1))
    functions = {
        "first": (partial(normalize, raw.FusedBatchNorm), x),
        "second": (partial(normalize, raw.FusedBatchNormV2, is_training=False), x),
        "training": (partial(third, exponential_avg_factor=0.25), x),
        "inference": (partial(third, is_training=False), x),
        "planes": (partial(third, data_format="NCHW"), planes(2, 3, 4, 5)),
        "volume": (partial(third, data_format="NDHWC"), image(2, 2, 3, 4, 3)),
    }
    cases = {
        name: Case(f, x, *vectors, atol=1e-4) for name, (f, x) in functions.items()
    }
    compare(with_gradient_ops(cases, second_order=False))


def test_half_precision():
    def network(x, w, scale):
        y = tf.nn.convolution(x, w, padding="SAME", dilations=2)
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(y, scale, scale)
        y = tf.nn.avg_pool2d(tf.nn.selu(y), 2, 2, "SAME")
        return tf.nn.softmax(tf.nn.max_pool2d(y, 2, 1, "VALID")), mean, variance

    x, w = floats(2, 6, 5, 3, dtype=np.float16), floats(3, 3, 3, 4, dtype=np.float16)
    case = Case(network, opened(x, 0), w, floats(4), rtol=2e-2, atol=1e-2)
    compare(with_gradient_ops({"half": case}, second_order=False))
