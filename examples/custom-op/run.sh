#!/bin/sh
# Trains a network through two custom ops, and calls it from C. It writes to the
# current folder, and needs a built kiln and a Python that has onnx.
set -eu
here=$(dirname "$0")
root=$here/../..
kiln=$root/build/bin/kiln

"${PYTHON:-python3}" "$here/make.py"
cc -O2 -fPIC -I"$root/runtime/include" -c "$here/bessel.c"

"$kiln" train circles.onnx --ops "$here/ops.mlir" --link bessel.o \
  --data points.npy --labels labels.npy --loss cross-entropy --lr 0.01 \
  --epochs 10 -o circles.safetensors

"$kiln" compile circles.onnx --ops "$here/ops.mlir" --weights circles.safetensors \
  -o circles.o
cc "$here/classify.c" circles.o bessel.o -I. -I"$root/runtime/include" \
  "$root/build/lib/libkiln_runtime.a" -lm -pthread -ldl -o classify
./classify
