"""TensorFlow's files as people have them, sound and damaged."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_support import in_own_folder, kiln, refusal, save_dense, save_safetensors
from harness import ROOT, assert_same, run_kiln
from tf_graph import STRING, Graph, Shape
from tf_models import DATA

pytestmark = in_own_folder

TABLE = np.arange(280, dtype=np.float32).reshape(70, 4)
X = np.float32([1, 2])
ROWS = np.float32([[1, 10, 100]])


def fetch(model, output, *flags, **feeds):
    return run_kiln(model, feeds, ["--interpret", *flags], [output])[output]


def copy(name):
    return Path(shutil.copytree(DATA / name, name))


def doubling():
    graph = Graph()
    graph.Mul(graph.input(X, name="x"), 2.0, name="doubled")
    return graph


ENCODINGS = {
    "comments": lambda text: ("# é {\n" + text.replace(" op:", " # c\nop:")).encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "new fields": lambda text: text.replace(
        " op:", " a { b: [1, 2] c: D } op:"
    ).encode(),
    "meta graph": lambda text: f"# c\ngraph_def {{ {text} }}".encode(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["graph.pbtxt", "text.pb"])
def test_text_as_editors_save_it(encoding, name):
    Path(name).write_bytes(ENCODINGS[encoding](doubling().text()))
    assert_same(fetch(name, "doubled", x=X), X * 2)


@pytest.mark.parametrize("ending", ["", "/", "/saved_model.pb"])
def test_keras_export(ending):
    expected = np.load(DATA / "rings.npz")
    logits = fetch(f"{DATA}/rings{ending}", "output_0", point=expected["point"])
    assert_same(logits, expected["logits"])


def test_saved_model_in_the_current_folder(monkeypatch):
    monkeypatch.chdir(DATA / "tally")
    for name in ".", "saved_model.pb":
        assert_same(fetch(name, "y", x=X), X * 2 + 13)


def test_tensor_cut_across_shards():
    assert len(list(DATA.glob("tally/variables/*.data-*"))) > 2
    assert_same(fetch(DATA / "tally", "table", "--signature", "dump"), TABLE)


def test_tf1_saved_model_serves_and_runs_its_load_op():
    for name in "legacy", "legacy/saved_model.pbtxt":
        assert_same(fetch(DATA / name, "b", a=X), X * 5 + 100)


@pytest.mark.parametrize(
    "checkpoint",
    ["", "/checkpoint", "/model-7", "/model-7.index", "/model-7.data-00000-of-00001"],
)
def test_ways_to_name_a_checkpoint(checkpoint):
    flags = "--restore", f"{DATA}/regression{checkpoint}", "--init", "init"
    assert fetch(DATA / "regression.pb", "y", *flags, x=ROWS) == 321 + 4


def test_checkpoint_that_has_moved():
    (copy("regression") / "checkpoint").write_text(
        'model_checkpoint_path: "/home/someone/runs/model-7"\n'
    )
    assert fetch(DATA / "regression.pb", "y", "--restore", "regression", x=ROWS) == 325


def test_saver_gives_the_keys_and_the_partitions():
    y = fetch(DATA / "partitioned.meta", "y", "--restore", DATA / "partitioned")
    assert_same(y, TABLE * 2)


def test_checkpoint_of_other_objects():
    y = fetch(DATA / "tally", "y", "--restore", DATA / "later/tally", x=X)
    assert_same(y, X * 2 + 503)


@pytest.mark.parametrize(("name", "expected"), [("total", 2 + 3 + 7), ("pair/1", 19)])
def test_weights_have_pythons_names_or_else_paths(name, expected):
    save_safetensors("w.safetensors", name, np.float32(7))
    flags = "--weights", "w.safetensors"
    assert fetch(DATA / "tally", "y", *flags, x=X[:1]) == expected


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"


@pytest.mark.parametrize(
    ("file", "damage", "phrase"),
    [
        (SHARD, lambda path: flip(path, 3), "is damaged: the checksum of"),
        (SHARD, lambda path: flip(path, -3), "is damaged: the checksum of"),
        (SHARD, lambda path: cut(path, 100), "is truncated"),
        (SHARD, Path.unlink, "is missing"),
        (INDEX, lambda path: flip(path, 40), "is damaged: a checksum"),
        (INDEX, lambda path: cut(path, 100), "is truncated"),
        (INDEX, Path.unlink, "is missing"),
        ("saved_model.pb", lambda path: cut(path, 5000), "truncated"),
        ("saved_model.pb", lambda path: cut(path, 0), "is empty"),
    ],
)
def test_damaged_saved_model(file, damage, phrase):
    damage(copy("rings") / file)
    message = refusal("compile", "rings", "-o", "m.o")
    assert phrase in message and f"'rings/{file}'" in message


def test_checkpoint_of_another_model():
    words = "compile", DATA / "regression.pb", "--output", "y", "-o", "m.o"
    assert "none of the model's variables" in refusal(
        *words, "--restore", DATA / "rings"
    )
    assert "'absent.index'" in refusal(*words, "--restore", "absent")

    def refuse_variables(**shapes):
        graph = Graph()
        variables = [graph.variable(np.zeros(s, "f"), n) for n, s in shapes.items()]
        reads = [graph.ReadVariableOp(v, dtype=np.float32) for v in variables]
        graph.AddN(*reads, name="y")
        flags = "--output", "y", "--restore", DATA / "regression"
        return refusal("run", graph.save("g.pbtxt"), *flags)

    assert "has 'w' as float32[3, 1]" in refuse_variables(w=(1, 3))
    assert "'c' is not in the checkpoint" in refuse_variables(b=(), c=())


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("m.keras", "load_model('m.keras').export("),
        ("m.h5", "load_model('m.h5').export("),
        ("m.tflite", "tf.saved_model.save"),
        ("m.pt", "torch.onnx.export"),
        ("m.ckpt.index", "--restore"),
        ("m.pb", "is not a GraphDef"),
    ],
)
def test_other_formats_get_advice(name, phrase):
    Path(name).write_bytes(b"PK\3\4 some other format")
    assert phrase in refusal("compile", name, "-o", "m.o")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('node { name: "a" }\nnode { name: }', "line 2"),
        ('node { name: "a" } node { name: "a" }', "two nodes called 'a'"),
        ("# nothing\n", "has no nodes"),
        ("<!DOCTYPE html>", "web page"),
        ("a { " * 5000, "line 1"),
    ],
    ids=range(5),
)
def test_bad_text(text, phrase):
    Path("g.pbtxt").write_text(text)
    assert phrase in refusal("compile", "g.pbtxt", "--output", "a", "-o", "m.o")


def test_wrong_names_get_suggestions():
    doubling().save("g.pbtxt")
    compile_ = "compile", "-o", "m.o"
    assert "'doubled'" in refusal(*compile_, "g.pbtxt", "--output", "dubled")
    assert "'doubled'" in refusal(*compile_, "g.pbtxt")
    assert "did you mean 'dump'" in refusal(
        *compile_, DATA / "tally", "--signature", "dumb"
    )
    assert "has no signatures" in refusal(*compile_, "g.pbtxt", "--signature", "a")
    flags = "--output", "y", "--init", "innit"
    assert "did you mean 'init'" in refusal(*compile_, DATA / "regression.pb", *flags)


def test_cycle_is_named():
    graph = Graph()
    graph.Neg("second", name="first")
    graph.Neg("first", name="second")
    message = refusal("run", graph.save("g.pbtxt"), "--output", "second")
    assert "cycle" in message and ("first" in message or "second" in message)


def test_string_op_is_refused_only_if_live():
    graph = doubling()
    text = graph.Placeholder(name="text", dtype=STRING, shape=Shape([]))
    graph.StringToNumber(graph.AsString("x", name="spell"), name="number")
    graph.StringLength(text)
    assert_same(fetch(graph.save("g.pbtxt"), "doubled", x=X), X * 2)
    message = refusal("compile", "g.pbtxt", "--output", "number", "-o", "m.o")
    assert "string" in message.lower() and ("spell" in message or "number" in message)


@pytest.mark.parametrize("flag", ["--signature", "--run", "--init", "--restore"])
def test_flags_are_refused_for_onnx(flag):
    save_dense()
    message = refusal("compile", "dense.onnx", flag, "a", "-o", "m.o")
    assert f"{flag} is for TensorFlow models" in message


def test_table_of_ops_is_current():
    assert kiln("ops", "--tensorflow") == (ROOT / "docs/tensorflow-ops.md").read_text()
