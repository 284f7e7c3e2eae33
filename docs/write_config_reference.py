"""Write config.md from the schema. A test fails where the two differ."""

import json
from pathlib import Path

from mtl.config.schema import Config
from mtl.config.validation import all_keys

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """\
# Config

```yaml
tasks:
  general:
    train: [jan.csv, feb.csv]
  faq:
    train: faq.tsv
    test: 0.2
    text: question
    text_b: candidate
    label: same
target: faq
```

Each task needs `train`, or else `unlabeled`. All other keys are optional.
`--set key=value` overrides any key; its value is read as YAML,
and a path in it is relative to the current folder. An unknown key or a wrong type is an error.

A value that you set is obeyed, and only `auto` is decided from the data. The run's `config.yaml`
has what was decided, but for the devices. `model.hidden` and the two dropouts may differ by kind
(`{texts: 0.5, pairs: 0.3}`), and `train.max_epochs` and `train.eval_every` by
[phase](training.md#phases) (`{joint: 6, finetune: 3, alone-faq: 20}`).

`mtl init FILE...` writes a commented config for your files, and beside it the JSON Schema that
`mtl schema` prints. An editor with the YAML language server then completes and checks the keys.

```sh
mtl init data/products.csv data/questions.tsv --target questions
mtl check config.yaml
eval "$(mtl completion bash)"   # in ~/.bashrc, this completes commands; also zsh and fish
```

`make docs` writes this page from `schema.py` and `task.py` in `mtl/config`.

| key | default | meaning |
|---|---|---|
"""


def reference() -> str:
    rows = []
    for key, field in all_keys(Config).items():
        default = "" if field.is_required() else f"`{json.dumps(field.default)}`".replace('"', "")
        rows.append(f"| `{key}` | {default} | {field.description} |\n")
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
