"""Run an export with stock TensorFlow: python client.py MODEL.pb < texts.txt"""

import sys
from pathlib import Path

import tensorflow as tf

graph = tf.compat.v1.GraphDef.FromString(Path(sys.argv[1]).read_bytes())
inputs = [f"{node.name}:0" for node in graph.node if node.name in ("text", "text_b")]
rows = [line.rstrip(b"\r\n").split(b"\t", len(inputs) - 1) for line in sys.stdin.buffer]

with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    tf.import_graph_def(graph, name="")
    for start in range(0, len(rows), 64):
        feed = {name: [row[i] for row in rows[start : start + 64]] for i, name in enumerate(inputs)}
        for label, prob in zip(*session.run(["label:0", "prob:0"], feed), strict=True):
            print(f"{label.decode()}\t{prob.max():.4f}")
