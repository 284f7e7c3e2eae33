"""Every setting, with its type, default and meaning. docs/config.md is generated from here."""

import codecs
import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from mtl.core.cells import listed
from mtl.errors import suggest

FORMAT_VERSION = 1
MOST_STEPS_PER_CALL = 50

Auto = Literal["auto"]
Metric = Literal[
    "accuracy", "micro_f1", "macro_f1", "kappa", "pearson", "spearman", "score", "loss"
]
Count = Annotated[int, Field(ge=1, le=2**40)]
Size = Annotated[int, Field(ge=1, le=10_000)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


def _spelled(value: Any) -> Any:
    """YAML reads the label 1 as a number, but labels and cell values are strings."""
    return str(value).lower() if isinstance(value, int | float) else value


Label = Annotated[str, BeforeValidator(_spelled, json_schema_input_type=str | float | bool)]
Column = str | Annotated[int, Field(ge=0)]
Columns = Column | Annotated[list[Column], Field(min_length=1)]
Paths = str | Annotated[list[str], Field(min_length=1)]
Kind = Literal["texts", "pairs"]
Width = Annotated[int, Field(ge=1, le=50)]
Units = Annotated[int, Field(ge=0, le=10_000)]
HeldOut = Paths | Count | Annotated[float, Field(gt=0, lt=1)]
MultiLabelMode = Literal["error", "all", "first", "skip", "literal"]
ObjectiveName = Literal["auto", "classes", "ordinal", "regression"]
ClassWeights = Literal["auto", "balanced", "square_root"] | dict[Label, Positive] | None
MAX_FIELDS, MAX_FEATURES, MAX_OUTPUTS = 8, 100, 50


def setting(default: Any, meaning: str) -> Any:
    """Declare a setting with its default, and with the sentence that docs/config.md has for it."""
    return Field(default, description=meaning)


class Section(BaseModel):
    """Some settings. An unknown key, or a value of another type, is refused."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class Reading(Section):
    """How to read a file. `mtl evaluate` and `mtl predict` take these keys with `--set`."""

    text: Columns | None = setting(
        None,
        "The text's column (a name or a 0-based position). Several are its fields, which are read "
        "together and each by itself.",
    )
    text_b: Columns | None = setting(None, "The second text's column. It makes the task a pair.")
    label: Columns | None = setting(
        None, "The label's column, or a list of columns that each hold 0 or 1 for one label."
    )
    features: Columns | None = setting(
        None, "Columns of categories or numbers that the model reads beside the text."
    )
    decimal: Literal[".", ","] | None = setting(
        None, "The mark before a number's fraction, where cells such as 1,200 leave it in doubt."
    )
    label_file: Paths | dict[Literal["train", "dev", "test"], Paths] | None = setting(
        None, "A file with the label of each line of `train`; or one for each of these splits."
    )
    rows: str | None = setting(
        None, "In JSON, the dotted path to the rows, such as `data.examples`."
    )
    where: dict[Column, Label | list[Label]] = setting(
        {}, "Keep only the rows whose columns hold these values."
    )
    encoding: str | None = setting(None, "The files' encoding, by its Python name.")
    delimiter: str | None = setting(
        None,
        "The characters between columns, `tab`, `first_space` for a label before its text, or "
        "`none` for a text a line.",
    )
    header: bool | None = setting(None, "Whether the first row of the table names its columns.")
    sheet: Column | None = setting(None, "A workbook's sheet, by name or 0-based position.")
    multi_label: MultiLabelMode = setting(
        "error",
        "What to do with a cell that looks like several labels, such as `billing;refund`. With "
        "`all`, a row has any number of labels, none included.",
    )
    label_separator: Annotated[str, Field(min_length=1)] | None = setting(
        None, "What stands between the labels in a cell, where that is not found by itself."
    )
    label_map: dict[Label, Label | None] = setting(
        {}, "Rename labels, or merge them under one name. A label mapped to null is skipped."
    )
    group: Column | None = setting(
        None,
        "Rows with the same value here stay together in splits and folds, and count together in "
        "intervals. The default is the first text, with its near copies.",
    )
    max_skipped: Auto | Annotated[int, Field(ge=0)] = setting(
        "auto", "Unusable rows allowed in a file. `auto` is 5, or 1% where that is more."
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            if name is not None and codecs.lookup(name):
                "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is no text encoding. Try utf-8 or gb18030") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, value: str | None) -> str | None:
        value = "\t" if value in ("tab", "\\t") else value
        named = value in (None, "none", "first_space")
        if not named and (not value or re.search(r'["\n\r]|^[a-z_]{2,}$', value)):
            raise ValueError("give characters other than a quote, or tab, first_space or none")
        return value


class Output(Section):
    """One entry under a task's `outputs`. Its keys mean what a task's do."""

    label: Columns | None = setting(None, "Its column or columns, if not the output's name.")
    objective: ObjectiveName | None = None
    labels: list[Label] | None = None
    descriptions: dict[Label, str] | None = None
    label_map: dict[Label, Label | None] | None = None
    multi_label: MultiLabelMode | None = None
    label_separator: Annotated[str, Field(min_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    class_weights: ClassWeights = "auto"


class Task(Reading):
    """One entry under `tasks`: its files, and how its rows count."""

    train: Paths | None = setting(
        None,
        "A path or a list of paths, relative to the config file. Without it, the task has only "
        "`unlabeled` text. It then takes the other tasks' labels, or is learnt from the names "
        "under its `labels`.",
    )
    dev: HeldOut | None = setting(
        None,
        "Paths, or a fraction or number of rows to split off train. The default splits off 10%: "
        "at most 5,000 rows, and up to 20% to reach 100.",
    )
    test: HeldOut | None = setting(None, "As `dev`, but optional and never used for a decision.")
    unlabeled: Paths | None = setting(
        None, "Text without labels, for the vectors, the adversary, self-training and a teacher."
    )
    outputs: dict[Column, Output] | None = setting(
        None,
        "In place of `label`, several columns to answer: a list, or each with its own "
        f"{', '.join(f'`{key}`' for key in Output.model_fields)}.",
    )
    objective: ObjectiveName = setting(
        "auto",
        "Whether the labels are classes, grades or numbers. `auto` is `regression` for over 20 "
        "distinct numbers of which some have a fraction, and else `classes`.",
    )
    labels: list[Label] | None = setting(
        None, "The labels in output order, if not by code point; grades from lowest to highest."
    )
    descriptions: dict[Label, str] = setting(
        {}, "What some labels mean, in the words of the rows. A backbone reads them with the names."
    )
    labels_from: Label | Annotated[list[Label], Field(min_length=1)] | None = setting(
        None, "Without `train`: the tasks whose labels to learn, if not all the others."
    )
    split_by: Column | None = setting(None, "Make a task NAME-VALUE of each value in this column.")
    max_train: Count | None = setting(None, "Train on a stratified sample of at most these rows.")
    symmetric: bool = setting(False, "Swapping the sides of a pair changes nothing.")
    weight: Positive = setting(1.0, "Multiplies how often the `sampled` schedule draws the task.")
    class_weights: ClassWeights = setting(
        "auto",
        "Weigh classes inversely to their size, to its square root, or as given (others count 1). "
        "`auto` is `square_root` for uneven classes under `macro_f1` and for grades under `kappa`.",
    )
    sample_weight: Column | None = setting(
        None, "A column with each training row's weight. A row of weight 0 is left out."
    )

    def each_output(self) -> dict[str | None, "Task"]:
        """Return the settings under which each output is read and trained, by the output's name.

        A task with `label` has one output, whose name is None.
        """
        if self.outputs is None:
            return {None: self}
        found: dict[str | None, Task] = {}
        for column, output in self.outputs.items():
            own = {"outputs": None, "label": column} | output.model_dump(exclude_defaults=True)
            found[str(column)] = self.model_copy(update=own)
        return found

    @field_validator("outputs", mode="before", json_schema_input_type=Columns | dict | None)
    @classmethod
    def _each_with_settings(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {column: settings or {} for column, settings in given.items()}
        columns = listed(given)
        if not columns or not all(isinstance(column, str | int) for column in columns):
            return given
        if len(set(columns)) < len(columns):
            raise ValueError("it lists a column twice. Remove one")
        return {column: {} for column in columns}

    @model_validator(mode="after")
    def _as_a_table(self) -> Self:
        limits = {"features": MAX_FEATURES, "outputs": MAX_OUTPUTS}
        for key, most in limits.items():
            columns = getattr(self, key)
            if isinstance(columns, list | dict) and not 0 < len(columns) <= most:
                raise ValueError(f"give 1 to {most} `{key}`")
        if self.outputs is None:
            return self
        for key in ("label", "label_file", "labels", "descriptions", "label_map", "labels_from"):
            if getattr(self, key) not in (None, {}):
                place = "Remove it" if key not in Output.model_fields else "Set it for one output"
                raise ValueError(f"`{key}` does not go with `outputs`. {place}")
        if isinstance(self.class_weights, dict):
            raise ValueError("`class_weights` names labels. Set it for one of the `outputs`")
        if self.train is None and not all(output.labels for output in self.outputs.values()):
            raise ValueError("`outputs` needs `train`, or else the `labels` of each output")
        return self

    @model_validator(mode="after")
    def _with_or_without_labels(self) -> Self:
        if self.train is not None:
            if self.labels_from is not None:
                raise ValueError("`labels_from` is for a task without `train`. Remove one of them")
        elif self.unlabeled is None:
            raise ValueError("`train` is required. For text without labels, give `unlabeled`")
        elif isinstance(self.test, int | float):
            raise ValueError("there is no `train` to split `test` off. Give a labelled file")
        elif given := [
            k for k in ("dev", "group", "sample_weight", "features") if getattr(self, k) is not None
        ]:
            raise ValueError(
                f"`{given[0]}` needs `train`. Give labelled rows as that, or as `test`"
            )
        return self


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
