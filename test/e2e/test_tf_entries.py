"""Entries over a TensorFlow model's variables: from C, in training, and as IR."""

from pathlib import Path

import numpy as np
import pytest
from c_models import PROGRAMS, ROOT, link, run
from cli_support import in_own_folder, kiln, refusal, save_safetensors
from harness import (
    KilnError,
    also_on_the_emulator,
    assert_same,
    floats,
    in_every_mode,
    run_kiln,
)
from instances import Instance
from tf_graph import Graph
from tf_models import CONFIG, DATA, compile_regression, compile_rings, write_step
from train_support import read_safetensors

pytestmark = in_own_folder

REGRESSION = DATA / "regression.pb"


def test_regression_converges_when_c_calls_its_entries(tmp_path):
    program = link(PROGRAMS / "regression.c", compile_regression(tmp_path))
    first, last, prediction = map(float, run(program).stdout.split())
    assert first > 0.5 and last < 1e-8
    assert prediction == pytest.approx(3 - 20 + 50 + 1, abs=1e-2)


def test_keras_example(tmp_path):
    program = link(ROOT / "examples/keras/classify.c", compile_rings(tmp_path))
    assert [line[-1] for line in run(program).stdout.splitlines()] == list("1232")


def test_init_gives_what_running_the_initializer_would():
    def first_w(*flags):
        return run_kiln(REGRESSION, {}, flags, ["w"])["w"]

    seeded = first_w("--init", "init", "--seed", "3")
    assert len(set(seeded.flat)) == 3
    assert_same(first_w("--init", "init", "--seed", "3", "--interpret"), seeded)
    assert not np.allclose(first_w("--init", "init", "--interpret"), seeded)
    assigned = run_kiln(REGRESSION, {}, ["--seed", "3"], ["w/Assign"])["w/Assign"]
    assert_same(assigned, seeded)


def test_random_numbers_go_on_from_the_initializers():
    graph = Graph()
    graph.variable(np.zeros(4, np.float32), "v")
    first, later = (graph.RandomUniform([4], dtype=np.float32) for _ in "12")
    graph.AssignVariableOp("v", first, name="init")
    read = graph.ReadVariableOp("v", dtype=np.float32)
    flags = "--init", "init", "--interpret"
    values = run_kiln(graph.save("g.pbtxt"), {}, flags, [read, later])
    assert not np.allclose(values[read], values[later])


def test_initializer_that_reads_another_variable():
    graph = Graph()
    a, b = (graph.variable(0.0, name) for name in "ab")
    doubled = graph.Mul(graph.ReadVariableOp(a, dtype=np.float32), 2.0)
    members = graph.AssignVariableOp(b, doubled), graph.AssignVariableOp(a, 21.0)
    graph.NoOp(name="init", after=members)
    flags = "--init", "init", "--interpret"
    assert run_kiln(graph.save("g.pbtxt"), {}, flags, ["b"])["b"] == 42


@pytest.mark.parametrize("flags", ["--output y", "--run train"])
def test_variable_without_a_value_is_refused(flags):
    message = refusal("compile", REGRESSION, "-o", "m.o", *flags.split())
    assert "is read before it has a value; add --init init" in message


ENTRIES = ["--entry", "reset", "--run", "init", "--entry", "predict", "--output", "y"]


def predict(instance):
    y = np.zeros((1, 1), np.float32)
    instance.call("predict", 1, np.float32([[1, 10, 100]]), y)
    return y.item()


def use_file(instance, action, path):
    function = getattr(instance.library, f"kiln_{action}")
    instance.check(function(instance.handle, path.encode()))


@also_on_the_emulator(every=1)
def test_variable_has_no_value_until_it_is_given_one():
    def expect_none(name):
        advice = f"'{name}' is read before it has a value; first call the entry 'reset'"
        with pytest.raises(KilnError, match=advice):
            predict(m)

    m = Instance(REGRESSION, *ENTRIES)
    use_file(m, "save", "blank.ckpt")
    m["b"] = 4
    expect_none("w")
    with pytest.raises(KilnError, match="'w' has no value yet"):
        m["w"]
    with pytest.raises(KilnError, match="'w' has no value yet"):
        use_file(m, "save_weights", "w.safetensors")
    m["w"] = [[1], [2], [3]]
    assert predict(m) == 325

    for action in "save", "save_weights":
        use_file(m, action, "full")
        use_file(m, "load", "blank.ckpt")
        expect_none("[wb]")
        use_file(m, "load", "full")
        assert predict(m) == 325
    use_file(m, "load", "blank.ckpt")
    m.call("reset")
    assert predict(m) == pytest.approx((m["w"].T @ [1, 10, 100]).item(), rel=1e-5)


def test_checkpoints_pass_between_objects_that_start_differently():
    lazy = Instance(REGRESSION, *ENTRIES)
    ready = Instance(REGRESSION, "--restore", DATA / "regression", *ENTRIES)
    use_file(lazy, "save", "blank.ckpt")
    with pytest.raises(KilnError, match="was saved before '[wb]' had a value"):
        use_file(ready, "load", "blank.ckpt")
    use_file(ready, "save", "first.ckpt")
    use_file(lazy, "load", "first.ckpt")
    assert predict(lazy) == 325
    lazy["b"] = 5
    use_file(lazy, "save", "second.ckpt")
    use_file(ready, "load", "second.ckpt")
    assert predict(ready) == 326


def test_kiln_ir_keeps_a_variable_without_a_value():
    kiln("compile", REGRESSION, *ENTRIES, "--emit", "graph", "-o", "g.mlir")
    with pytest.raises(KilnError, match="first call the entry 'reset'"):
        predict(Instance("g.mlir"))
    save_safetensors("w.safetensors", "w", np.float32([[1], [2], [3]]))
    m = Instance("g.mlir", "--weights", "w.safetensors")
    m["b"] = 4
    assert predict(m) == 325


@in_every_mode
def test_variable_that_only_one_branch_assigns(flags):
    graph = Graph()
    v = graph.variable(0.0, "v", resource=False)
    _, value = graph.Switch(7.0, graph.input(True, name="sets"), results=2)
    skipped = graph.Identity(value.removesuffix(":1"))
    done = graph.Merge(skipped, graph.Assign(v, value), N=2)
    y = graph.Neg(v, after=[done])
    path = graph.save("g.pbtxt")
    assert run_kiln(path, {"sets": np.bool_(True)}, flags, [y])[y] == -7
    with pytest.raises(KilnError, match="'v' is read before it has a value"):
        run_kiln(path, {"sets": np.bool_(False)}, flags, [y])


def test_initializer_that_needs_a_placeholder():
    graph = Graph()
    graph.AssignVariableOp(graph.variable(0.0, "v"), graph.input(0.0), name="load")
    y = graph.ReadVariableOp("v", dtype=np.float32)
    words = "run", graph.save("g.pbtxt"), "--init", "load", "--output", y
    assert "'x0'; give it a value with --const" in refusal(*words)
    np.save("x.npy", np.float32(42))
    assert "42" in kiln(*words, "--const", "x0=x.npy")


def test_only_written_variables_are_variables():
    def list_variables(*flags):
        text = kiln("compile", DATA / "tally", "--emit", "graph", *flags)
        return [x.split()[1] for x in text.splitlines() if "kiln.variable" in x]

    both = "--entry", "apply", "--entry", "add", "--signature", "add"
    assert list_variables() == []
    assert list_variables(*both, "--dim", "x.0=2") == ["@total"]
    assert list_variables("--mutable", "pair/*") == ['@"pair/0"', '@"pair/1"']
    message = refusal("compile", DATA / "tally", "-o", "m.o", *both, "--dim", "z.0=2")
    assert "'z.0'" in message


def test_entries_survive_as_kiln_ir():
    entries = "--entry", "train", "--run", "train", "--entry", "run", "--output", "y"
    flags = "--restore", DATA / "regression", "--emit", "graph", "-o", "g.mlir"
    kiln("compile", REGRESSION, *flags, *entries)
    kiln("compile", "g.mlir", "-o", "g.so")
    assert "g_train(" in Path("g.h").read_text()
    feeds = {"x": np.float32([[1, 10, 100]])}
    assert run_kiln("g.so", feeds, outputs=["y"])["y"] == 325


@in_every_mode
def test_signature_keeps_state_between_calls(flags):
    flags = [*flags, "--signature", "add", "--steps", "3"]
    feeds = {"amount": np.float32(2)}
    assert run_kiln(DATA / "tally", feeds, flags, ["total"])["total"] == 16


def test_only_trainable_variables_train():
    kiln("compile", DATA / "rings", "--emit", "graph", "-o", "g.mlir")
    before = read_safetensors("g.safetensors")[0]
    points = floats(64, 2)
    np.save("x.npy", points)
    np.save("y.npy", (points[:, 0] > 0).astype(np.int64))
    flags = "--data x.npy --labels y.npy --loss cross-entropy --lr 0.1 --epochs 30"
    flags += " --checkpoint state -o out.safetensors"
    kiln("train", DATA / "rings", *flags.split())
    after = read_safetensors()[0]
    layers = {"hidden": "kernel bias", "norm": "gamma beta", "logits": "kernel bias"}
    assert {name for name in after if (after[name] != before[name]).any()} == {
        f"{layer}/{name}" for layer, names in layers.items() for name in names.split()
    }
    assert "norm/moving_mean" in after

    flags = "--weights", "out.safetensors", "--interpret"
    logits = run_kiln(DATA / "rings", {"point": points}, flags, ["output_0"])
    assert (logits["output_0"].argmax(1) == np.load("y.npy")).mean() > 0.9


def test_graph_trains_on_its_own_loss():
    x = floats(64, 3)
    np.save("x.npy", x)
    np.save("t.npy", x @ np.float32([[1], [2], [3]]) + 4)
    flags = "--init init --loss loss --data x=x.npy --data target=t.npy"
    flags += " --optimizer sgd --lr 0.2 --epochs 30 -o out.safetensors"
    kiln("train", REGRESSION, *flags.split())
    weights = read_safetensors()[0]
    assert_same(weights["w"], np.float32([[1], [2], [3]]), atol=1e-3)
    assert_same(weights["b"], np.float32(4), atol=1e-3)


def test_tfcompile_class(tmp_path):
    more = "--gen_name_to_index=true", "--out_metadata_object=metadata.o"
    kiln("tfcompile", *write_step(tmp_path), *more)
    compiler = "c++", "-std=c++11", "-Wall", "-Wextra", "-Werror"
    objects = tmp_path / "step.o", tmp_path / "metadata.o"
    run(link(PROGRAMS / "tfcompile.cpp", *objects, compiler=compiler))


def test_tfcompile_lists_fetches(tmp_path):
    config = write_step(tmp_path)[1]
    assert kiln("tfcompile", config, "--dump_fetch_nodes") == "product,large,new_total"


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("size: 2", "size: -1", "feed 'x' has an unknown"),
        ('feed { id { node_name: "amount" } type: DT_FLOAT }', "", "'amount'"),
        ('"amount" } type: DT_FLOAT', '"amount" } type: DT_INT32', "is float32[]"),
        ('"total" type', '"total" readonly: true type', "the graph writes it"),
        ('name: "scale"', "", "'layer/scale' cannot be part of a C++ identifier"),
        ("output_index: 0 }", '} name: "scaled_data"', "two accessors one name"),
        ("fetch {", "fetches {", "line 5"),
    ],
)
def test_tfcompile_refuses_a_wrong_config(tmp_path, old, new, phrase):
    flags = write_step(tmp_path, CONFIG.replace(old, new))
    assert phrase in refusal("tfcompile", *flags)
