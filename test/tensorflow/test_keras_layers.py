"""A seeded sweep over Keras's layers, in values and in gradients."""

from functools import partial

import numpy as np
import pytest
from keras_sweep import DRAWS, FORMATS, Layer, draw_cases, keras
from tf_support import compare, floats, integers, uniform

layers = keras.layers
BOTH = [False, True]
PADDINGS = ["valid", "same"]
SHAPES = {1: (2, 9, 4), 2: (2, 7, 8, 4), 3: (2, 5, 6, 5, 2)}
ROWS, IMAGES = SHAPES[1], SHAPES[2]
PIXELS = uniform(0, 255, 2, 8, 6, 3)
IDS = np.int32([[3, 1, 3, 0, 0], [0, 6, 2, 2, 5]])
NO_GRADIENT = {"gradients": False}


def training(layer, x):
    """The result in training, and the state that it leaves."""
    return layer(x, training=True), [w.value + 0 for w in layer.non_trainable_weights]


def core():
    activations = [None, "relu", "gelu", "swish"]
    yield Layer("Dense", (3, 5), units=[1, 7], use_bias=BOTH, activation=activations)
    yield Layer("Dense", IMAGES, units=3, use_bias=BOTH, lora_rank=[None, 2])
    yield Layer("TernaryDense", (3, 5), units=4)
    yield Layer(
        "EinsumDense",
        ROWS,
        form=[
            {"equation": "abc,cd->abd", "output_shape": (None, 3), "bias_axes": "d"},
            {
                "equation": "abc,cde->abde",
                "output_shape": (None, 2, 3),
                "bias_axes": "de",
            },
            {"equation": "...x,xy->...y", "output_shape": 5},
        ],
    )
    yield Layer("Embedding", IDS, input_dim=7, output_dim=3, lora_rank=[None, 2])
    yield Layer(
        "ReversibleEmbedding",
        IDS,
        call=lambda layer, ids: layer(layer(ids), reverse=True),
        input_dim=7,
        output_dim=3,
        tie_weights=BOTH,
        logit_soft_cap=[None, 2.0],
    )
    yield Layer("Masking", floats(2, 5, 3) * (IDS > 0)[..., None], mask_value=0.0)
    yield Layer("Identity", ROWS)
    yield Layer("Lambda", ROWS, function=lambda x: x[:, ::-1] ** 2)

    def distributed(filters):
        return layers.TimeDistributed(layers.Conv1D(filters, 3))

    yield Layer(distributed, (2, 3, 5, 2), fixed=True, filters=[1, 3])


def activations():
    kinks = np.float32([[-30, -6, -3, -1, -0.5, 0], [0.5, 1, 3, 6, 2.2, 20]])
    for name in dir(keras.activations):
        if name[0] != "_" and name not in (
            "get",
            "serialize",
            "deserialize",
            "threshold",
        ):
            yield Layer("Activation", np.vstack([kinks, floats(2, 6)]), activation=name)
    yield Layer(
        "Activation",
        kinks,
        activation=partial(keras.activations.gelu, approximate=True),
    )
    yield Layer(
        "Activation",
        kinks,
        activation=partial(keras.activations.threshold, threshold=1, default_value=2),
    )


def activation_layers():
    kinks = np.round(floats(*ROWS) * 4) / 2
    yield Layer(
        "ReLU",
        kinks,
        max_value=[None, 6.0, 1.5],
        negative_slope=[0.0, 0.2],
        threshold=[0.0, 0.0, 0.5],
    )
    yield Layer("LeakyReLU", kinks, negative_slope=[0.3, 0.0, 2.0])
    yield Layer("PReLU", kinks, fixed=True, shared_axes=[None, (1,), (1, 2)])
    yield Layer("ELU", kinks, alpha=[1.0, 0.4])
    yield Layer("Softmax", ROWS, axis=[-1, 1, (1, 2)])
    yield Layer(
        "Softmax", (2, 5), IDS > 0, call=lambda layer, x, mask: layer(x, mask=mask)
    )


def convolution():
    steps = [{}, {"strides": 2}, {"dilation_rate": 2}, {"strides": 3}]
    for rank, shape in SHAPES.items():
        common = {
            "kernel_size": [1, 2, 3, (3, 1, 2)[:rank]],
            "steps": steps,
            "padding": PADDINGS,
            "use_bias": BOTH,
            "data_format": FORMATS,
            "case": {"xla": True},
        }
        yield Layer(f"Conv{rank}D", shape, filters=6, groups=[1, 2], **common)
        if rank < 3:
            yield Layer(
                f"DepthwiseConv{rank}D", shape, depth_multiplier=[1, 2], **common
            )
            yield Layer(
                f"SeparableConv{rank}D",
                shape,
                filters=3,
                depth_multiplier=[1, 3],
                **common,
            )
        yield Layer(f"Conv{rank}DTranspose", shape, filters=3, **common)
    yield Layer(
        "Conv1D", ROWS, filters=2, kernel_size=[2, 3], padding="causal", steps=steps
    )
    yield Layer(
        "Conv2DTranspose",
        IMAGES,
        filters=2,
        kernel_size=3,
        strides=2,
        padding=PADDINGS,
        output_padding=[0, 1],
    )


def pooling():
    for rank, shape in SHAPES.items():
        for kind in ("Max", "Average"):
            yield Layer(
                f"{kind}Pooling{rank}D",
                shape,
                pool_size=[2, 3, (3, 1, 2)[:rank]],
                strides=[None, 1, 2],
                padding=PADDINGS,
                data_format=FORMATS,
            )
            yield Layer(
                f"Global{kind}Pooling{rank}D", shape, keepdims=BOTH, data_format=FORMATS
            )
            yield Layer(
                f"Adaptive{kind}Pooling{rank}D",
                shape,
                fixed=True,
                output_size=[2, 3, 4],
                data_format=FORMATS,
            )
    yield Layer(
        "GlobalAveragePooling1D",
        (2, 5, 3),
        IDS > 0,
        fixed=True,
        call=lambda layer, x, mask: layer(x, mask=mask),
    )


def masked(layer, x, ids):
    return layer(x, mask=ids[..., 0] > 0)


def recurrent():
    x, ids = (2, 5, 3), IDS[..., None]
    common = {
        "units": [2, 5],
        "use_bias": BOTH,
        "return_sequences": BOTH,
        "return_state": BOTH,
        "go_backwards": BOTH,
    }
    for kind, own in [("SimpleRNN", {}), ("GRU", {"reset_after": BOTH}), ("LSTM", {})]:
        yield Layer(kind, x, activation=["tanh", "relu"], **common, **own)
        yield Layer(kind, x, ids, call=masked, **common, **own)
    yield Layer(
        "LSTM",
        x,
        fixed=True,
        unroll=True,
        recurrent_activation=["sigmoid", "hard_sigmoid"],
        **common,
    )
    yield Layer(
        "GRU",
        x,
        (2, 4),
        call=lambda layer, x, state: layer(x, initial_state=state),
        units=4,
    )


def recurrent_wrappers():
    def bidirectional(kind, merge_mode, **options):
        return layers.Bidirectional(getattr(layers, kind)(3, **options), merge_mode)

    def stacked(**options):
        return layers.RNN(
            [layers.LSTMCell(2), layers.GRUCell(3), layers.SimpleRNNCell(2)], **options
        )

    x, ids = (2, 5, 3), IDS[..., None]
    both = {"merge_mode": ["concat", "sum", "mul", "ave"], "return_sequences": BOTH}
    yield Layer(bidirectional, x, form=[{"kind": "LSTM"}, {"kind": "GRU"}], **both)
    yield Layer(
        bidirectional,
        x,
        ids,
        call=masked,
        form=[{"kind": "SimpleRNN"}],
        return_state=BOTH,
        **both,
    )
    yield Layer(stacked, x, return_sequences=BOTH, return_state=BOTH)
    for rank in SHAPES:
        yield Layer(
            f"ConvLSTM{rank}D",
            (2, 3, *(5, 4, 3)[:rank], 2),
            fixed=True,
            filters=2,
            kernel_size=[2, 3],
            strides=[1, 2],
            padding=PADDINGS,
            return_sequences=BOTH,
            go_backwards=BOTH,
        )


def attention():
    def causal(layer, x):
        return layer(x, x, use_causal_mask=True)

    def crossed(layer, query, value, mask):
        return layer(query, value, attention_mask=mask, return_attention_scores=True)

    def with_masks(layer, query, value, mask):
        return layer(
            [query, value], mask=[mask[:, :, 0], mask[:, 0]], use_causal_mask=True
        )

    query, value, mask = (2, 5, 4), (2, 3, 4), floats(2, 5, 3) > -0.5
    heads = {"use_bias": BOTH, "use_gate": BOTH}
    multi = heads | {"num_heads": [1, 3], "key_dim": [2, 5], "value_dim": [None, 3]}
    grouped = heads | {
        "head_dim": 3,
        "num_query_heads": 4,
        "num_key_value_heads": [1, 2, 4],
    }
    for kind, choices in [
        ("MultiHeadAttention", multi),
        ("GroupQueryAttention", grouped),
    ]:
        yield Layer(kind, query, value, call=lambda layer, *x: layer(*x), **choices)
        yield Layer(kind, query, call=causal, sliding_window=[None, 2], **choices)
        yield Layer(kind, query, value, mask, call=crossed, fixed=True, **choices)
    yield Layer(
        "MultiHeadAttention",
        (2, 3, 4, 2),
        call=lambda layer, x: layer(x, x),
        num_heads=2,
        key_dim=3,
        attention_axes=[None, (1,), (1, 2)],
        output_shape=[None, (2, 3)],
    )
    for kind, own in [
        ("Attention", {"score_mode": ["dot", "concat"]}),
        ("AdditiveAttention", {}),
    ]:
        yield Layer(kind, query, value, use_scale=BOTH, **own)
        yield Layer(
            kind, query, value, mask, call=with_masks, fixed=True, use_scale=BOTH, **own
        )


def normalization():
    def spectral(kind):
        return layers.SpectralNormalization(
            layers.Dense(3) if kind == "dense" else layers.Conv2D(3, 2)
        )

    affine = {
        "center": BOTH,
        "scale": BOTH,
        "epsilon": [1e-3, 1e-5],
        "case": {"atol": 1e-4},
    }
    yield Layer("BatchNormalization", IMAGES, **affine)
    yield Layer("BatchNormalization", IMAGES, call=training, renorm=BOTH, **affine)
    yield Layer(
        "BatchNormalization", ROWS, call=training, fixed=True, axis=[1, -1], **affine
    )
    yield Layer("LayerNormalization", ROWS, **affine)
    yield Layer(
        "LayerNormalization",
        IMAGES,
        fixed=True,
        axis=[1, (1, 2), (2, 3), (1, 3)],
        **affine,
    )
    yield Layer("GroupNormalization", IMAGES, groups=[1, 2, 4, -1], **affine)
    yield Layer(
        "GroupNormalization", (2, 6, 5, 3), fixed=True, axis=1, groups=[2, 3], **affine
    )
    yield Layer("RMSNormalization", ROWS, fixed=True, axis=[-1, (1, 2)])
    yield Layer("UnitNormalization", ROWS, axis=[-1, 1, (1, 2)])
    yield Layer(spectral, IMAGES, form=[{"kind": "dense"}, {"kind": "conv"}])


def regularization():
    """Keras's layers draw with stateless ops, so even their noise must agree."""
    yield Layer("ActivityRegularization", ROWS, l1=0.1, l2=0.2)
    yield Layer("Dropout", ROWS, rate=0.3)
    noisy = partial(Layer, call=training)
    yield noisy("Dropout", ROWS, rate=0.3, noise_shape=[None, (None, 1, 4)])
    yield noisy("AlphaDropout", ROWS, rate=[0.1, 0.6])
    yield noisy("GaussianDropout", ROWS, rate=[0.1, 0.6])
    yield noisy("GaussianNoise", ROWS, stddev=0.3)
    yield noisy("SpatialDropout1D", ROWS, rate=0.5)
    for rank in (2, 3):
        yield noisy(
            f"SpatialDropout{rank}D", SHAPES[rank], rate=0.5, data_format=FORMATS
        )
    yield noisy("LSTM", ROWS, units=2, dropout=0.3, recurrent_dropout=[0.0, 0.4])
    yield Layer(
        "MultiHeadAttention",
        ROWS,
        call=lambda layer, x: layer(x, x, training=True),
        num_heads=2,
        key_dim=3,
        dropout=0.3,
    )


def augmentation():
    noisy = partial(
        Layer, call=training, fixed=True, data_format=FORMATS, case={"atol": 1e-4}
    )
    sampled = {
        "interpolation": ["bilinear", "nearest"],
        "fill_mode": ["constant", "reflect", "wrap", "nearest"],
    }
    yield noisy("RandomFlip", PIXELS, mode=["horizontal", "horizontal_and_vertical"])
    yield noisy("RandomCrop", PIXELS, height=[3, 8], width=4)
    yield noisy("RandomRotation", PIXELS, factor=0.3, **sampled)
    yield noisy(
        "RandomTranslation", PIXELS, height_factor=0.3, width_factor=0.2, **sampled
    )
    yield noisy(
        "RandomZoom", PIXELS, height_factor=0.3, width_factor=[None, 0.2], **sampled
    )
    yield noisy("RandomShear", PIXELS, x_factor=0.3, y_factor=0.2, **sampled)
    for kind in [
        "Brightness",
        "Contrast",
        "ColorDegeneration",
        "Erasing",
        "GaussianBlur",
        "Grayscale",
        "Invert",
        "Sharpness",
    ]:
        yield noisy(f"Random{kind}", PIXELS, factor=0.7)
    yield noisy("Solarization", PIXELS, addition_factor=0.2, threshold_factor=0.6)
    yield noisy("RandomElasticTransform", PIXELS, **sampled)
    # TensorFlow has no gradient for some op in each of these.
    noisy = partial(noisy, case={"atol": 1e-4} | NO_GRADIENT)
    for kind in ["Hue", "Saturation"]:
        yield noisy(f"Random{kind}", PIXELS, factor=0.7)
    yield noisy("RandomPosterization", PIXELS, factor=3)
    yield noisy(
        "RandomColorJitter",
        PIXELS,
        brightness_factor=0.2,
        contrast_factor=0.2,
        saturation_factor=0.3,
        hue_factor=0.2,
        data_format="channels_last",
    )


def collages():
    noisy = partial(Layer, call=training, fixed=True, case={"atol": 1e-4})
    yield noisy("RandomPerspective", PIXELS, scale=0.3)
    yield noisy("Mosaic", PIXELS, case={"atol": 1e-4} | NO_GRADIENT)


def reshaping():
    for rank, shape in SHAPES.items():
        uneven = ((1, 2), (0, 1), (2, 0))[:rank] if rank > 1 else (1, 2)
        layout = {"data_format": FORMATS} if rank > 1 else {}
        yield Layer(f"Cropping{rank}D", shape, cropping=[1, uneven], **layout)
        yield Layer(
            f"ZeroPadding{rank}D", shape, padding=[1, uneven], data_format=FORMATS
        )
        yield Layer(f"UpSampling{rank}D", shape, size=[2, 3], **layout)
    yield Layer(
        "UpSampling2D",
        IMAGES,
        size=[2, (1, 3)],
        interpolation=["bilinear", "bicubic", "lanczos3", "lanczos5"],
        data_format=FORMATS,
    )
    yield Layer("Flatten", IMAGES, data_format=FORMATS)
    yield Layer("Reshape", IMAGES, target_shape=[(-1, 4), (14, 16), (2, -1, 2)])
    yield Layer("Permute", IMAGES, dims=[(3, 1, 2), (2, 1, 3)])
    yield Layer("RepeatVector", (3, 5), n=[1, 4])


def merging():
    ties = np.round(floats(*ROWS)), np.round(floats(*ROWS, seed=1))
    for kind in ("Add", "Average", "Multiply", "Maximum", "Minimum"):
        yield Layer(kind, *ties, ROWS)
        yield Layer(kind, ROWS, (2, 1, 4), (2, 4), fixed=True)
    yield Layer("Subtract", ROWS, ROWS)
    yield Layer("Concatenate", ROWS, ROWS, ROWS, axis=[1, -1])
    yield Layer("Dot", ROWS, ROWS, axes=[1, 2, -1], normalize=BOTH)
    yield Layer("Dot", (3, 5), (3, 5), axes=1, normalize=BOTH)


def preprocessing():
    def pipeline():
        return layers.Pipeline([layers.Rescaling(1 / 255), layers.CenterCrop(4, 4)])

    modes = ["one_hot", "multi_hot", "count"]
    yield Layer(
        "Rescaling", PIXELS, scale=[1 / 255, (1.0, 2.0, 3.0)], offset=[0.0, -1.0]
    )
    yield Layer(
        "Normalization", ROWS, mean=(1, 2, 3, 4), variance=(4, 0, 2, 1), invert=BOTH
    )
    yield Layer(
        "Discretization",
        (3, 5),
        bin_boundaries=(-1.0, 0.0, 0.5),
        output_mode=["int", *modes],
    )
    yield Layer("CategoryEncoding", IDS, num_tokens=7, output_mode=modes)
    yield Layer(
        "CenterCrop",
        PIXELS,
        fixed=True,
        height=[3, 9],
        width=[4, 6],
        data_format=FORMATS,
    )
    yield Layer(
        "Resizing",
        PIXELS,
        height=[5, 11],
        width=[4, 6, 9],
        interpolation=["bilinear", "nearest", "bicubic", "lanczos3"],
        antialias=BOTH,
        aspect=[{}, {"crop_to_aspect_ratio": True}, {"pad_to_aspect_ratio": True}],
        data_format=FORMATS,
    )
    yield Layer("AutoContrast", PIXELS)
    yield Layer(pipeline, PIXELS, fixed=True)
    yield Layer(
        "STFTSpectrogram",
        (2, 40, 1),
        frame_length=8,
        window=None,
        mode=["log", "magnitude", "psd", "real"],
        padding=PADDINGS,
        expand_dims=BOTH,
        case={"atol": 1e-4},
    )


def histograms():
    yield Layer(
        "Equalization", np.floor(PIXELS), fixed=True, bins=[256, 16], case=NO_GRADIENT
    )
    yield Layer(
        "ContrastLimitedAdaptiveHistogramEqualization",
        integers(0, 256, 2, 8, 6, 3).astype(np.float32),
        fixed=True,
        tile_grid_size=[(2, 2), (3, 2)],
        case=NO_GRADIENT,
    )


SWEPT = [
    core,
    activation_layers,
    convolution,
    pooling,
    recurrent,
    recurrent_wrappers,
    attention,
    normalization,
    reshaping,
    merging,
    preprocessing,
    histograms,
    regularization,
    augmentation,
]


@pytest.mark.parametrize("draw", range(DRAWS))
@pytest.mark.parametrize("family", SWEPT, ids=lambda family: family.__name__)
def test_sweep(family, draw):
    compare(draw_cases(list(family()), draw))


@pytest.mark.parametrize("family", [activations, collages])
def test_once(family):
    compare(draw_cases(list(family()), 0))
