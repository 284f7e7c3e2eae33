"""Fetching a pretrained transformer, and reading its files.

To add a family of transformers, whose tokenizer must be WordPiece or Unigram:

1. Add a `Family` to `FAMILIES` in `families.py`, under the `model_type` of its `config.json`. That
   is all if its layers are BERT's, as DistilBERT's are.
2. If a layer differs, as MPNet's attention does, read the extra weights in `weights.py`, and give
   `Transformer` a field that says so. Compute it in `encoders/transformer_layers.py`, and for
   onnxruntime in `encoders/onnx_layers.py`.
3. Add the model to `MODELS` in `tests/integration/encoders/test_pretrained.py`, which holds its
   token vectors and sentence vectors equal to those of sentence-transformers, to 0.0001.

On an MPNet, the sentence vector also has the mean of the tokens after two thirds of the layers. The
last layers are tuned to tell paraphrases, and lose some of what tells classes apart.
"""
