"""Writes circles.onnx, an untrained network with both custom ops, and its data."""

import numpy as np
import onnx

MODEL = """
<ir_version: 9, opset_import: ["": 18, "com.example": 1]>
circles (float[batch, 2] point) => (float[batch, 3] logits) {
  h1 = Gemm(point, w1, b1)
  a1 = com.example.Swish<beta = 1.5>(h1)
  h2 = Gemm(a1, w2, b2)
  a2 = com.example.Bessel(h2)
  logits = Gemm(a2, w3, b3)
}
"""

random = np.random.default_rng(0)
model = onnx.parser.parse_model(MODEL)
for layer, (inputs, outputs) in enumerate([(2, 32), (32, 16), (16, 3)], 1):
    for name, shape in ("w", (inputs, outputs)), ("b", (outputs,)):
        value = random.normal(0, inputs**-0.5, shape).astype(np.float32)
        tensor = onnx.numpy_helper.from_array(value, f"{name}{layer}")
        model.graph.initializer.append(tensor)
onnx.save(model, "circles.onnx")

# Points on three circles, of radius 1, 2 and 3. The label is the circle.
labels = random.integers(0, 3, 1024)
radius = labels + 1 + random.normal(0, 0.1, labels.shape)
angle = random.uniform(0, 2 * np.pi, labels.shape)
points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
np.save("points.npy", points.astype(np.float32))
np.save("labels.npy", labels)
