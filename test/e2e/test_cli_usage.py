"""Help, and mistakes on the command line."""

import re

import pytest
from cli_support import attempt, in_own_folder, kiln, refusal, save_dense
from harness import ROOT

pytestmark = in_own_folder


def test_version():
    assert re.fullmatch(r"kiln \d+\.\d+\.\d+ \(LLVM .*\)\n", kiln("--version"))


def test_help_lists_the_commands():
    text = kiln("--help")
    assert all(f"\n  {name} " in text for name in ["compile", "run", "bench", "ops"])
    bare = attempt()
    assert bare.returncode == 1 and text in bare.stderr


@pytest.mark.parametrize("command", ["compile", "run", "train", "bench"])
def test_every_flag_in_the_help_is_in_the_manual(command):
    text = kiln(command, "--help")
    assert text == kiln("help", command) == kiln(command, "-h")
    flags = re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)
    manual = (ROOT / "docs/command-line.md").read_text()
    assert "--dim" in flags
    assert [flag for flag in flags if flag not in manual] == []


def test_ops_lists_the_onnx_ops():
    assert "Conv" in kiln("ops")


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("compil", "did you mean 'compile'?"),
        ("compile", "no MODEL"),
        ("compile absent.onnx -o m.o", "'absent.onnx': No such file"),
        ("compile . -o m.o", "is a folder"),
        ("compile x.npy -o m.o", "not a model"),
        ("show absent.onnx", "'absent.onnx': No such file"),
        ("compile graph.pb -o m.o", "in another format"),
    ],
)
def test_bad_command_or_model(line, phrase):
    save_dense()
    save_dense("graph.pb")
    assert phrase in refusal(*line.split())


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("", "-o NAME.o"),
        ("-o", "-o needs a value"),
        ("-o m.a", ".o or .so"),
        ("-o no/m.o", "folder does not exist"),
        ("-o m.o -o n.o", "given twice"),
        ("-o m.o --emit asm", "--emit writes text"),
        ("-o dense.onnx --emit asm", "would replace"),
        ("-o x.npy --emit graph --const x=x.npy", "would replace"),
        ("--emit ir", "graph, optimized, schedule"),
        ("-o m.o --max-dims batch=1", "did you mean '--max-dim'?"),
        ("-o m.o --print-after-all", "unknown flag"),
        ("-o m.o --interpret", "goes after `kiln run`"),
        ("-o m.o --dim batch=1 seq=2", "unexpected argument 'seq=2'"),
        ("-o m.o --dim batch", "NAME=SIZE"),
        ("-o m.o --dim batch=-1", "'-1'"),
        ("-o m.o --dim batch=1.5", "'1.5'"),
        ("-o m.o --dim batch=1 --dim batch=2", "given twice"),
        ("-o m.o --dim rows=1", "batch"),
        ("-o m.o --max-dim batch=n", "whole number"),
        ("-o m.o --output y --output y", "given twice"),
        ("-o m.o --output z", "'z'"),
        ("-o m.o --weights x.npy", "not a safetensors file"),
        ("-o m.o --name 2x", "C identifier"),
        ("-o m.o --name kiln_x", "reserved"),
        ("-o kiln.o", "--name"),
        ("-o m.o --cpu z80", "--cpu z80"),
        ("-o m.o --triple wasm32", "--triple wasm32"),
        ("--emit ptx", "needs --target cuda"),
        ("-o m.o --target tpu", "unknown value"),
        ("-o m.o --precision int8", "add --calibrate"),
    ],
)
def test_bad_compile_flags(flags, phrase):
    save_dense()
    assert phrase in refusal("compile", "dense.onnx", *flags.split())


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--input x.npy", "NAME=FILE.npy"),
        ("--input x=absent.npy", "'absent.npy': No such file"),
        ("--input x=x.npy --input x=x.npy", "given twice"),
        ("--input x=x.npy --const x=x.npy", "also fed"),
        ("--input x=x.npy --steps 0", "from 1 up"),
        ("--input x=x.npy --threads many", "from 1 up"),
        ("--input x=x.npy --interpret=no", "takes no value"),
        ("--input x=x.npy --output y=", "NAME=FILE.npy"),
        ("--input x=x.npy --output y=no/y.npy", "folder does not exist"),
        ("--input x=x.npy --output y=o.npy --output product=o.npy", "two outputs"),
    ],
)
def test_bad_run_flags(flags, phrase):
    save_dense()
    assert phrase in refusal("run", "dense.onnx", *flags.split())
