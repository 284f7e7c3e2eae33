"""SetFit with its defaults and a bound on its steps. `backbone.py` runs it in its own environment.

It reads rows.json and writes result.json, in the current folder.
"""

import json
import time
from pathlib import Path

ENCODER, PREFIX, STEPS = "intfloat/e5-small-v2", "query: ", 100


def main() -> None:
    began = time.monotonic()  # mtl's time includes its imports too
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    given = json.loads(Path("rows.json").read_text())
    texts, test = ([PREFIX + text for text in given[key]] for key in ("text", "test"))
    model = SetFitModel.from_pretrained(ENCODER)

    if given["max_tokens"]:
        model.model_body.max_seq_length = given["max_tokens"]
    arguments = TrainingArguments(max_steps=STEPS, save_strategy="no", report_to="none")
    rows = Dataset.from_dict({"text": texts, "label": given["label"]})
    Trainer(model, arguments, train_dataset=rows).train()
    seconds = time.monotonic() - began
    found = {"seconds": seconds, "predicted": model.predict(test, as_numpy=True).tolist()}
    Path("result.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
