"""The settings of one task: its files, how to read them, and how its rows count."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mtl.config.section import Auto, Count, Label, Positive, Section, setting
from mtl.core.cells import listed

MAX_FIELDS, MAX_FEATURES, MAX_OUTPUTS = 8, 100, 50
Column = str | Annotated[int, Field(ge=0)]
Columns = Column | Annotated[list[Column], Field(min_length=1)]
Paths = str | Annotated[list[str], Field(min_length=1)]
HeldOut = Paths | Count | Annotated[float, Field(gt=0, lt=1)]
MultiLabelMode = Literal["error", "all", "first", "skip", "literal"]
ObjectiveName = Literal["auto", "classes", "ordinal", "regression"]
ClassWeights = Literal["auto", "balanced", "square_root"] | dict[Label, Positive] | None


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
