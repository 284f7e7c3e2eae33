"""What sentence-transformers makes of some texts. PyTorch needs a process of its own.

    python reference.py FOLDER TEXTS_AS_JSON NAME...

It makes tiny models of random weights in FOLDER, and writes NAME.npz there for them and each NAME.
"""

import json
import sys
from pathlib import Path

import numpy as np
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "initializer_range": 0.5,
}


def make_models(folder):
    config = transformers.XLMRobertaConfig(vocab_size=250002, layer_norm_eps=1e-5, **SIZES)
    transformers.XLMRobertaForMaskedLM(config).save_pretrained(folder / "xlm-r")
    tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    tokenizer.save_pretrained(folder / "xlm-r")

    tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-cased")
    tokenizer.save_pretrained(folder / "shards")
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=len(tokenizer), **SIZES))
    bert.save_pretrained(folder / "shards", max_shard_size="2KB")
    prompt = {"prompts": {"sort": "Sort This: ", "other": "No: "}, "default_prompt_name": "sort"}
    for name, pooling, settings in (("cls-prompt", "cls", prompt), ("max-lower", "max", {})):
        parts = [modules.Transformer(str(folder / "shards")), modules.Pooling(8, pooling)]
        SentenceTransformer(modules=parts, **settings).save(str(folder / name))
    older = {"max_seq_length": 512, "do_lower_case": True}
    (folder / "max-lower/sentence_bert_config.json").write_text(json.dumps(older))
    return [str(folder / name) for name in ("xlm-r", "shards", "cls-prompt", "max-lower")]


def main(folder, texts, *names):
    folder, texts = Path(folder), json.loads(texts)
    for name in [*make_models(folder), *names]:
        model = SentenceTransformer(name)
        model.max_seq_length = 400
        prompt = "query: " if "e5-small" in name else None
        tokens = model.encode(texts, prompt=prompt, output_value="token_embeddings")
        sentences = model.encode(texts, prompt=prompt, normalize_embeddings=True)
        np.savez(folder / f"{Path(name).name}.npz", tokens=np.vstack(tokens), sentences=sentences)


if __name__ == "__main__":
    main(*sys.argv[1:])
