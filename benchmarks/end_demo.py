"""The end of `make demo`: the exported model's answers for a few reviews, and its verdict."""

from pathlib import Path

import mtl

RUN = Path("runs/demo")

run = mtl.Run(RUN)
model = mtl.load(RUN / "export/rotten_tomatoes.pb")
reviews = Path("data/demo_reviews.txt").read_text("utf-8").splitlines()
print("\nThe exported model, on four new reviews:")
for review, prob in zip(reviews, model.predict_proba(reviews), strict=True):
    print(f"  {model.labels[prob.argmax()]} ({prob.max():.0%})  {review}")
print("", run.evaluate()["verdict"]["sentences"][0], f"The report: {RUN / 'report.html'}", sep="\n")
print("Next: docs/start.md takes a table of your own to a served model.")
