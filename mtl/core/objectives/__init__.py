"""The kinds of answer that an output can give.

To add an objective:

1. In a new file here, subclass `Objective`, or the objective that is nearest. Decorate it with
   `@dataclass(frozen=True)`, and give it a `name`. `objective.py` says what each method must do.
   Its fields are stored with the records and the model.
2. List it in `OBJECTIVES`, in `kinds.py`. `tests/unit/core/test_objectives.py` then tests it.
3. Add its word to `ObjectiveName` in `config/task.py`, and run `make docs`.
4. Choose it in `data/labelling.py`, which `label_rows` leads through.
5. If it has a new metric, name that in `core/scores.py`, and in the schema's `Metric`.
"""
