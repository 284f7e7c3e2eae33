import json
from pathlib import Path

import pytest

from mtl.config.column_flags import ColumnFlags
from mtl.config.load import load_config
from mtl.config.safe_yaml import dump_yaml, parse_yaml
from mtl.errors import InputError
from support import ROOT

TASKS = "tasks:\n  a:\n    train: a.csv\n"


def load(tmp_path, text, *overrides):
    (tmp_path / "c.yaml").write_text(text)
    return load_config([tmp_path / "c.yaml"], overrides)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TASKS + "train:\n  patiense: 3\n", r"c.yaml:5: unknown key 'train.patiense'.*'patience'"),
        (TASKS + "patience: 3\n", r"c.yaml:4: .*Did you mean 'train.patience'"),
        ("tasks:\n  a:\n    trian: a.csv\n", r"c.yaml:3: .*Did you mean 'train'"),
        ("tasks:\n  a:\n    dev: 10\n", r"c.yaml:\d: tasks.a: `train` is required"),
        (TASKS + "model:\n  filters: many\n", r"c.yaml:5: model.filters is 'many'.*integer"),
        (TASKS + "model:\n  sharing: all\n", r"c.yaml:5: .*'shared_private'"),
        (TASKS + "model:\n  adversarial: -1\n", r"greater than or equal to 0"),
        (TASKS + "target: aa\n", r"target 'aa' is not a task. Did you mean 'a'"),
        (TASKS + "seed: 1\nseed: 2\n", r"c.yaml:5: the key 'seed' stands twice"),
        (TASKS + "\tseed: 1\n", r"c.yaml:4: not valid YAML"),
        (TASKS + "    encoding: rot13\n", r"c.yaml:4: .*no text encoding"),
        (TASKS + "format_version: 2\n", r"Upgrade"),
        ("tasks:\n  ../up:\n    train: a.csv\n", r"call '../up' '_up'"),
        ("- a\n", r"a config is a mapping"),
        ("tasks: " + "[" * 5000, r"nested too deeply|not valid YAML"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, expected):
    with pytest.raises(InputError, match=expected):
        load(tmp_path, text)


def test_yaml_cannot_run_code(tmp_path):
    with pytest.raises(InputError, match="not valid YAML"):
        load(tmp_path, f"tasks: !!python/object/apply:os.mkdir ['{tmp_path}/made']\n")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("template", ["[{}]", "{{<<: [{}]}}"])
def test_aliases_cannot_blow_up(tmp_path, template):
    levels = [
        f"k{i}: &k{i} " + template.format(", ".join([f"*k{i - 1}"] * 9)) for i in range(1, 12)
    ]
    with pytest.raises(InputError, match="aliases"):
        load(tmp_path, "\n".join(["k0: &k0 {a: 1}", *levels]))


def test_an_override_changes_one_use_of_an_alias(tmp_path):
    config = load(tmp_path, "tasks:\n  a: &t {train: a.csv}\n  b: *t\n", "tasks.b.dev=7")
    assert (config.tasks["a"].dev, config.tasks["b"].dev) == (None, 7)


def test_scalars_mean_what_people_expect(tmp_path):
    config = load(tmp_path, TASKS + "    labels: [no, yes, 1, 007]\nmodel: {l2: 1e-4}\n")
    assert config.tasks["a"].labels == ["no", "yes", "1", "007"]
    assert config.model.l2 == 0.0001


def test_dumped_strings_come_back_as_strings():
    value = {"labels": ["1e3", "no", "1", "null", "007", "好"]}
    assert parse_yaml(dump_yaml(value), "x")[0] == value


def test_paths_are_relative_to_where_they_are_written(tmp_path):
    config = load(tmp_path, TASKS, "tasks.a.test=t.csv", "tasks.a.delimiter=|")
    task = config.tasks["a"]
    assert (task.train, task.test) == (str(tmp_path / "a.csv"), str(Path.cwd() / "t.csv"))
    assert task.delimiter == "|"


def test_a_bad_override_is_named(tmp_path):
    with pytest.raises(InputError, match=r"--set train.pateince=2: unknown key"):
        load(tmp_path, TASKS, "train.pateince=2")


def test_data_files_become_tasks():
    config = load_config([Path("x/books.task.train"), Path("my latest.csv"), Path("device.tsv")])
    assert list(config.tasks) == ["books", "my_latest", "device"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/x.csv", "b/x.tsv"], "both be the task 'x'"),
        (["books.task.test"], "named like a dev or test set"),
        (["faq_dev.tsv"], "named like a dev or test set"),
    ],
)
def test_doubtful_data_files_are_refused(names, expected):
    with pytest.raises(InputError, match=expected):
        load_config([Path(name) for name in names])


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_the_shipped_configs_load(path):
    assert all(task.train or task.unlabeled for task in load_config([path]).tasks.values())


@pytest.mark.parametrize("columns", [["kind", "mood"], [2, 1], ["a.b=c", "d"]])
@pytest.mark.parametrize("by_flags", [False, True])
def test_set_reaches_an_output_however_it_was_given(tmp_path, columns, by_flags):
    task = {"train": "a.csv"} if by_flags else {"train": "a.csv", "outputs": columns}
    (tmp_path / "c.yaml").write_text(json.dumps({"tasks": {"a": task}}))
    flags = ColumnFlags(labels=list(map(str, columns))) if by_flags else None
    setting = f"tasks.a.outputs.{columns[0]}.class_weights=balanced"
    outputs = load_config([tmp_path / "c.yaml"], [setting], flags).tasks["a"].outputs
    assert list(outputs) == columns
    assert [output.class_weights for output in outputs.values()] == ["balanced", "auto"]


@pytest.mark.parametrize("labels", [["kind"], ["kind", "mood"]])
def test_a_setting_for_a_misspelt_output_is_refused(tmp_path, labels):
    setting = "tasks.a.outputs.knid.class_weights=balanced"
    with pytest.raises(InputError, match=r"'knid' is no output.*kind"):
        load_config([tmp_path / "a.csv"], [setting], ColumnFlags(labels=labels))
