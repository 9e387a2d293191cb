"""Prints the seconds and bytes that ONNX Runtime takes to load a model and run it.

Usage: first_result.py NAME. Neither counts Python's start or its imports.
"""

import os
import sys
import time

import onnxruntime
from models import ALL_MODELS
from timing import read_memory

model = ALL_MODELS[sys.argv[1]]
path, inputs = model.fetch(), model.inputs()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = len(os.sched_getaffinity(0))
options.add_free_dimension_override_by_name("batch", 1)
resident, start = read_memory("VmRSS"), time.perf_counter()
session = onnxruntime.InferenceSession(path, options)
session.run(None, inputs)
print(time.perf_counter() - start, read_memory() - resident)
