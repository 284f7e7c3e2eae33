"""The settings of a whole run. A task's own are in `task.py`. docs/config.md is made from both."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mtl.config.section import Auto, Count, Label, Positive, Section, setting
from mtl.config.task import Task
from mtl.errors import suggest

FORMAT_VERSION = 1
MOST_STEPS_PER_CALL = 50

Metric = Literal[
    "accuracy", "micro_f1", "macro_f1", "kappa", "pearson", "spearman", "score", "loss"
]
Size = Annotated[int, Field(ge=1, le=10_000)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


Kind = Literal["texts", "pairs"]
Width = Annotated[int, Field(ge=1, le=50)]
Units = Annotated[int, Field(ge=0, le=10_000)]


class Text(Section):
    """How texts become tokens."""

    tokenizer: Literal["auto", "whitespace"] = setting(
        "auto", "`whitespace` is for text that is already segmented; clients must segment too."
    )
    rule: Literal["auto", "keep_accents", "fold_accents", "v1"] = setting(
        "auto",
        "`fold_accents` is for texts that drop their accents at random. "
        "`auto` is `keep_accents`, or the rule of a run that is resumed or started from.",
    )
    max_tokens: Annotated[int, Field(ge=2, le=100_000)] = setting(
        400,
        "Of a longer text, the network reads the head and the tail. For a backbone it is one "
        "window, in its own tokens. The n-gram path reads 20,000 tokens, or this many if more.",
    )
    max_windows: Auto | Annotated[int, Field(ge=1, le=50)] = setting(
        "auto",
        "A backbone reads a long text in up to this many windows, and of a still longer one the "
        "head and the tail. `auto` is 4, and 1 in a run with pairs.",
    )
    max_words: Count = setting(50_000, "The most frequent words of the corpora that get a vector.")

    def windows(self, has_pairs: bool) -> int:
        """Return what `max_windows` comes to. Aligning a pair takes the square of its length."""
        if self.max_windows == "auto":
            return 1 if has_pairs else 4
        return self.max_windows


class Vectors(Section):
    """Where the words' first vectors come from."""

    source: str = setting(
        "auto",
        "`corpus` (trained with gensim), `random`, a vector file, or `hf:MODEL` for a sentence "
        "encoder's name, NAME@REVISION or folder. `auto` is `corpus` from 200,000 tokens on; past "
        "1,000,000, only with ten rows for each labelled row of the target. Else it is `random`.",
    )
    dim: Auto | Size = setting(
        "auto", "`auto` is the file's or the earlier run's dimension, else 128."
    )
    frozen: bool = setting(False, "Leave the vectors as they are during training.")
    max_words: Annotated[int, Field(ge=0)] = setting(
        50_000, "The first words of a vector file or an encoder to keep besides the corpora's."
    )


class Distill(Section):
    """How a run learns from its `teacher`."""

    weight: Annotated[float, Field(ge=0, le=1)] = setting(
        0.7, "The teacher's share of the loss. The true labels have the rest."
    )
    temperature: Annotated[float, Field(ge=0.1, le=100)] = setting(
        2.0, "Softens the teacher's probabilities, and the student's with them."
    )
    max_tokens: Annotated[int, Field(ge=2, le=100_000)] = setting(
        128, "An `hf:` teacher's encoder reads this many of its tokens, from a text's two ends."
    )


class Model(Section):
    """The shape of the networks, and the other parts of the model."""

    sharing: Literal["auto", "none", "shared", "shared_private"] = setting(
        "auto",
        "`auto` is `shared_private` with `train.finetune` and `train.guard`; for one task, `none`.",
    )
    adversarial: Weight = setting(0.05, "The weight of the adversarial loss; 0 turns it off.")
    bottleneck: Auto | Units = setting(
        "auto",
        "Reduce the shared encoder's features to this many, which the adversary can make alike; 0 "
        "keeps all. `auto` is 16 for single texts with the adversary, private encoders, no "
        "backbone and at most 16 labels.",
    )
    orthogonality: Weight = setting(0.01, "The weight of the orthogonality loss; 0 turns it off.")
    l2: Weight = setting(0.0, "The weight of half the squared norm of filters and heads.")
    widths: Auto | Annotated[list[Width], Field(min_length=1)] = setting(
        "auto", "The filters' widths, in tokens. `auto` is [2, 3, 5], and [1, 3] on a backbone."
    )
    filters: Size = setting(100, "Filters of each width, in each encoder.")
    hidden: Auto | Units | dict[Kind, Units] = setting(
        "auto", "Hidden units in a head. `auto` is none for texts and 128 for pairs."
    )
    dropout: Auto | Share | dict[Kind, Share] = setting(
        "auto", "On features. `auto` is 0.5, and 0.3 for pairs."
    )
    word_dropout: Auto | Share | dict[Kind, Share] = setting(
        "auto",
        "The share of tokens read as unknown; on a backbone, the dropout on its vectors. `auto` is "
        "0.2, and 0.03 for pairs.",
    )
    pairs: Literal["aligned", "bilinear"] = setting("aligned", "How two texts are compared.")
    ngrams: bool = setting(True, "Mix the network with a linear n-gram model.")
    char_ngrams: Auto | bool = setting(
        "auto",
        "The n-gram model of single texts also reads 2 to 5 characters. `auto` does so where the "
        "target, or else each task, has at most 100,000 tokens.",
    )
    names: Auto | bool = setting(
        "auto",
        "Learn from the labels' names and descriptions too. `auto` does so on a backbone, and no "
        "other encoder can.",
    )
    calibrate: bool = setting(
        True,
        "Fit the mix and its confidence on dev. If false, the parts keep their first weights: "
        "offline, 0.5 for the network's logits and 1.5 for the linear models' margins together.",
    )
    pools: Auto | list[dict[str, list[Label | None]]] = setting(
        "auto",
        "Labels that mean the same. Each pool maps its tasks to their labels in matching order, "
        "with null where a task lacks one; `[]` pools nothing. `auto` decides from the rows.",
    )


class Lessons(Section):
    """The curriculum of `train.schedule: lessons`."""

    over: Literal["tasks", "lengths"] = setting(
        "tasks", "The lessons: the tasks in the config's order, or the target's length quartiles."
    )
    signal: Literal["loss", "dev"] = setting(
        "loss", "Judge a lesson by its mean loss over 20 steps, or by each dev score of its task."
    )
    threshold: float | None = setting(None, "Move on when the signal is better than this.")
    stall: Count = setting(3, "Move on after this many readings without a new best.")
    back: Share = setting(0.25, "The share of batches drawn from earlier lessons.")
    forward: Share = setting(0.1, "The share of batches drawn from later lessons.")

    @model_validator(mode="after")
    def _leave_a_share(self) -> Self:
        if self.back + self.forward >= 1:
            raise ValueError("back and forward must add up to less than 1")
        return self


class Train(Section):
    """How, where and for how long the networks train."""

    batch_size: Auto | Count = setting(
        "auto",
        "Rows in a step, over all replicas. `auto` is 32, and doubles past 50,000, 200,000 and "
        "800,000 rows.",
    )
    scale_batches: bool = setting(
        False,
        "`batch_size` is that of the first task other than the target. The other batches are "
        "scaled to end an epoch with it, but have at least 8 rows.",
    )
    max_epochs: Auto | Count | dict[str, Count] = setting(
        "auto",
        "For each phase. An epoch is as many steps as its tasks together have batches. "
        "`auto` aims at a few hundred to 8,000 steps, by the phase and the kind of task.",
    )
    max_steps: Count | None = setting(None, "Optimizer steps of all tasks and phases together.")
    max_minutes: Positive | None = setting(None, "Wall time of training, over all restarts.")
    patience: Count | None = setting(
        4, "Evaluations without a new best dev score that end a phase; null never stops early."
    )
    metric: Auto | Metric = setting(
        "auto",
        "The dev score that stops training and picks the model. `auto` is `micro_f1` for several "
        "labels a row, `kappa` for grades, `spearman` for a number, `macro_f1` for uneven classes, "
        "else `accuracy`. Where outputs differ in that it is `score`, the mean of their own.",
    )
    also_keep: list[Metric] = setting([], "Keep the best model by these too; see `--best`.")
    eval_every: Literal["auto", "epoch"] | Count | dict[str, Count] = setting(
        "auto", "Steps between evaluations. `auto` is an epoch, within 25 to 2,000 steps."
    )
    checkpoint_every: Auto | Count = setting(
        "auto", "Steps between checkpoints. `auto` saves at each evaluation."
    )
    keep_checkpoints: Count = setting(3, "The newest checkpoints to keep.")
    log_every: Count = setting(100, "Steps between entries in the logs.")
    schedule: Literal["sampled", "alternating", "bandit", "lessons"] = setting(
        "sampled", "How the task of each step is chosen."
    )
    temperature: Positive = setting(
        2.0, "`sampled` draws a task in proportion to its rows to the power 1 / temperature."
    )
    lessons: Lessons = Field(default_factory=Lessons)
    optimizer: Literal["adam", "adamw", "sgd"] = setting(
        "adam", "Each task's optimizer. `sgd` has a momentum of 0.9."
    )
    learning_rate: Positive = setting(2e-3, "The peak rate of the encoders and heads.")
    embedding_rate: Auto | Positive = setting(
        "auto",
        "The peak rate of the word vectors' Adagrad. `auto` is 0.15, and 0.01 for an encoder's "
        "vectors, which know more than a corpus can teach them.",
    )
    backbone_layers: Literal["all"] | Annotated[int, Field(ge=0, le=1000)] = setting(
        0, "The backbone's top layers to fine-tune, after a first phase with all of them frozen."
    )
    backbone_rate: Positive = setting(1e-4, "The peak rate of those layers' Adam.")
    weight_decay: Weight = setting(0.01, "For `adamw`.")
    warmup: Share = setting(0.06, "The share of a phase's steps over which the rates rise.")
    decay: Literal["linear", "cosine", "none"] = setting("linear", "How they then fall to zero.")
    clip_norm: Positive | None = setting(5.0, "The largest global norm of a step's gradients.")
    adversary_ramp: Share = setting(
        0.2, "The share of the joint phase over which the adversarial weight rises."
    )
    unlabeled_share: Auto | Share = setting(
        "auto",
        "Unlabeled rows that the adversary also sees, as a share of the batch. `auto` is 0.1, "
        "and 0 on a backbone, which would have to encode them.",
    )
    few_rows: Auto | bool = setting(
        "auto",
        "Train the target, or the only task, in the way that suits few rows. `auto` does so up to "
        "2,000 rows.",
    )
    refit: Auto | bool = setting(
        "auto",
        "When all is chosen, train the target's model on its dev rows too. `auto` does so under "
        "`few_rows`, unless they came from a file of their own or would exceed `max_train`.",
    )
    head_start: Auto | Share = setting(
        "auto",
        "The share of the joint phase in which the `sampled` schedule trains only the other "
        "tasks. `auto` is 0.5 under `few_rows` if they have three times the target's rows.",
    )
    self_training: Auto | Annotated[int, Field(ge=0, le=20)] = setting(
        "auto",
        "Rounds of learning from the model's own answers for `unlabeled` rows. `auto` is 4 for a "
        "target on a backbone with few labelled rows or none. It is 0 for one that takes other "
        "tasks' labels, where only test rows can tell whether that helps or harms.",
    )
    finetune: Auto | bool = setting(
        "auto",
        "Close with a phase on the target. `auto` does so under `model.sharing: auto` and "
        "`few_rows`, unless there is a `head_start`.",
    )
    guard: Auto | bool = setting(
        "auto", "Also train the target alone, and keep that model if dev shows it to be better."
    )
    freeze_shared: bool = setting(
        False, "Add tasks to `start_from`, whose shared encoder and tasks stay as they are."
    )
    average: Auto | Count = setting(
        "auto",
        "Average the weights of this many evaluations, where dev prefers that; 1 is off. `auto` "
        "is 3 under `few_rows`, else 1.",
    )
    average_of: Literal["last", "best"] = setting("last", "Which evaluations to average.")
    probe: bool = setting(True, "After training, measure how well features reveal their task.")
    device: Literal["auto", "cpu", "gpu"] = setting("auto", "`auto` is a GPU where there is one.")
    replicas: Auto | Size = setting(
        "auto", "Devices of this machine that share each batch. `auto` is every GPU, or one CPU."
    )
    gpu_memory: Literal["grow", "all"] | Count = setting(
        "grow", "Take a GPU's memory as needed, all at once, or at most this many MB."
    )
    mixed_precision: bool = setting(
        False, "Convolve in float16, with loss scaling. It is for GPUs, and slow on a CPU."
    )
    steps_per_call: Auto | Annotated[int, Field(ge=1, le=MOST_STEPS_PER_CALL)] = setting(
        "auto", "Steps for each call from Python. `auto` is 1 on one CPU or a backbone, else 10."
    )
    threads: Count | None = setting(None, "CPU threads for a step. The default is every core.")
    profile: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = setting(
        None, "The first and last step of a profiler trace, written to `tensorboard/`."
    )
    debug_numerics: bool = setting(False, "Name the op behind a non-finite value. It is slow.")


class Config(Section):
    """A whole config file."""

    format_version: int = setting(FORMAT_VERSION, "The version of this config format.")
    tasks: Annotated[dict[Label, Task], Field(min_length=1)]
    target: Label | None = setting(None, "The task that matters. Without one, all count alike.")
    seed: Seed = setting(0, "Seeds initial weights, data order, dropout and the schedule.")
    split_seed: Seed = setting(0, "Seeds splits, the records' order and initial word vectors.")
    backbone: str | None = setting(
        None,
        "A pretrained transformer in the word vectors' place: `hf:MODEL` for its name, "
        "NAME@REVISION or folder, or `auto` to choose by language. It is downloaded once.",
    )
    text: Text = Field(default_factory=Text)
    vectors: Vectors = Field(default_factory=Vectors)
    teacher: str | None = setting(
        None, "A model to learn from: `hf:MODEL`, a run, an export, or a file of probabilities."
    )
    distill: Distill = Field(default_factory=Distill)
    start_from: str | None = setting(None, "A finished run whose weights to start from.")
    model: Model = Field(default_factory=Model)
    train: Train = Field(default_factory=Train)

    @field_validator("format_version")
    @classmethod
    def _readable(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"this mtl reads configs up to version {FORMAT_VERSION}. Upgrade it")
        return version

    @field_validator("backbone")
    @classmethod
    def _a_model(cls, name: str | None) -> str | None:
        if name is not None and name != "auto" and not name.startswith("hf:"):
            raise ValueError(f"give auto, or a model after hf:, such as {'hf:' + name!r:.80}")
        return name

    @model_validator(mode="after")
    def _with_a_backbone(self) -> Self:
        if self.train.backbone_layers and not self.backbone and not self.start_from:
            raise ValueError("train.backbone_layers needs a transformer. Set `backbone`")
        if self.train.backbone_layers and self.train.freeze_shared:
            raise ValueError("train.freeze_shared freezes the backbone. Remove backbone_layers")
        if self.model.names is True and not self.backbone and not self.start_from:
            raise ValueError("model.names needs a transformer. Set `backbone`")
        if self.backbone and self.vectors.source not in ("auto", "random"):
            raise ValueError("a backbone takes the place of word vectors. Remove vectors.source")
        return self

    @model_validator(mode="after")
    def _names(self) -> Self:
        for name in self.tasks:
            if name != safe_name(name):
                raise ValueError(f"a task's name names files: call {name!r} {safe_name(name)!r}")
        if self.train.freeze_shared and self.start_from is None:
            raise ValueError("train.freeze_shared needs a run to add to. Set `start_from`")
        splitters = tuple(f"{n}-" for n, task in self.tasks.items() if task.split_by is not None)
        if self.target not in (None, *self.tasks) and not str(self.target).startswith(splitters):
            hint = suggest(str(self.target), self.tasks)
            raise ValueError(f"target {self.target!r} is not a task. {hint}")
        return self


def json_schema() -> str:
    """Return the JSON Schema with which editors complete and check a config."""
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema"
    } | Config.model_json_schema()
    return json.dumps(schema | {"title": "mtl config"}, indent=1) + "\n"


def safe_name(name: str) -> str:
    """Return `name` as it can stand in a file name, a dotted key and a URL."""
    return re.sub(r"[^\w-]+", "_", name)[:60] or "_"


def one_of(setting: Any, key: str) -> Any:
    """Return a setting's value for one kind of task or one phase. It may have one for all."""
    return setting[key] if isinstance(setting, dict) else setting
