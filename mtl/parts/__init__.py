"""The parts whose logits an output adds up. Each owns its fitting and its graph ops.

To add a part:

1. In a new file here, subclass `Part`. Decorate it with `@dataclass(frozen=True, kw_only=True)`,
   and give it a `kind`. `part.py` describes its three methods. If it is linear in some features,
   subclass `LinearModels` and return a `LinearFitter`, as `sentence.py` does. Pools, folds,
   teachers and the refit then work by themselves. To fit on what a graph function computes, call
   `over_rows`; without an encoder, give it `Trunk(input, None, None)` and a plain `Feeder()`.
2. List it in `PARTS`, in `kinds.py`.
3. If a setting turns it on, add that to `Model` in `config/schema.py`, and run `make docs`.
4. For each graph op that is new, add a rule to `ops/onnx/rules.py`.
5. An export with the part runs on onnxruntime. To run it on the faster kernels, write it once more
   in `runtime/compiled_parts.py`.
"""
