"""sentence-transformers on one of its CPU paths: python encoder_peer.py MODEL PREFIX PATH FOLDER

It stops at the sentence vectors, and is timed as `side_by_side.TIMER` is. An int8 model is made in
FOLDER. backbone_waiting.py runs this in an environment of its own.
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout

os.environ |= {"CI": "true", "ORT_DISABLE_TELEMETRY": "1"}  # so that neither engine reports home

import sentence_transformers as st

name, prefix, path, folder = sys.argv[1:]
threads = len(os.sched_getaffinity(0))
with redirect_stdout(sys.stderr):
    if path == "torch":
        model = st.SentenceTransformer(name)
    elif path == "onnx-int8":
        import onnxruntime

        model = st.SentenceTransformer(name, backend="onnx", model_kwargs={"export": True})
        model.save(folder)
        st.export_dynamic_quantized_onnx_model(model, "avx2", folder, file_suffix="int8")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        settings = {"file_name": "onnx/model_int8.onnx", "session_options": options}
        model = st.SentenceTransformer(folder, backend="onnx", model_kwargs=settings)
    else:
        model = st.SentenceTransformer(name, backend="openvino", model_kwargs={"export": True})

for batches in map(json.loads, sys.stdin):
    began = time.perf_counter()
    for batch in batches:
        model.encode(batch, prompt=prefix)
    print(time.perf_counter() - began, flush=True)
