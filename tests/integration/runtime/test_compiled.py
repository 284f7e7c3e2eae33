"""An export of single texts gives the graph's answers without TensorFlow."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mtl as package
from mtl.runtime import compiled, compiled_parts
from mtl.runtime.compiled import CompiledModel
from mtl.runtime.frozen import FrozenModel, read_graph
from mtl.runtime.load import open_export
from stepping import kept_run
from support import CUES, ROOT, write_texts, write_tickets

KNOWN = [
    *CUES[0],
    *CUES[1],
    "nigol0",
    "gnillib1",
    *(f"{x}{n}" for x in ("film", "w") for n in range(30)),
]
TEXTS = st.lists(st.sampled_from(KNOWN) | st.text(max_size=9), max_size=30).map(" ".join)


@pytest.fixture(scope="module")
def models(mixed_run, tmp_path_factory):
    """For each kind of export: the graph, the kernels, and the kernels' Python."""
    folder, run = tmp_path_factory.mktemp("compiled"), package.Run(mixed_run)
    write_tickets(folder / "tickets.jsonl", 100)
    tasks = {"tickets": {"train": "tickets.jsonl", "multi_label": "all"}}
    tasks["moods"] = {
        "train": write_texts(
            folder / "m.tsv", 90, labels=("login", "b", "c"), cues=(["nigol0"], *CUES)
        )
    }
    model = {"hidden": 5, "widths": [1, 4], "char_ngrams": False, "bottleneck": 3}
    other = package.Run(
        kept_run(folder, tasks, model=model, text={"max_tokens": 12}, train={"max_steps": 20})
    )
    paths = [
        mixed_run / "export/films.pb",
        run.export("films", folder / "int8.pb", int8=True),
        run.export("films", folder / "ngrams", parts="ngrams", format="savedmodel"),
        other.export("tickets", folder / "tickets.pb"),
        other.export("moods", folder / "network.pb", parts="network"),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled_parts, "KEPT_BYTES", 5_000)  # so that most words find no room
        patch.setattr(compiled, "INTERPRETED_TOKENS", 10**9)
        ways = {"on_tensorflow": True}, {}, {"lazy": True}
        return [[open_export(path, **way) for way in ways] for path in paths]


@settings(max_examples=60, deadline=None)
@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_the_kernels_equal_the_graph(models, texts):
    for graph, *others in models:
        assert list(map(type, (graph, *others))) == [FrozenModel, CompiledModel, CompiledModel]
        for model in others:
            np.testing.assert_allclose(
                model.predict_proba(texts), graph.predict_proba(texts), atol=1e-5, rtol=0
            )


def test_any_other_graph_goes_through_tensorflow(mixed_run, tmp_path):
    graph = read_graph(mixed_run / "export/films.pb", saved_model=False)
    next(node for node in graph.node if node.name == "prob").op = "LogSoftmax"
    (tmp_path / "edited.pb").write_bytes(graph.SerializeToString(deterministic=True))
    assert package.load(tmp_path / "edited.pb").predict_proba(["good"]).max() <= 0
    assert isinstance(package.load(ROOT / "tests/stored/v1/int8.pb"), FrozenModel)


@pytest.mark.parametrize(("rows", "expected"), [(1, "[]"), (4_000, "['numba']")])
def test_predicting_imports_only_what_pays(mixed_run, rows, expected):
    script = (
        "import sys, mtl.cli; mtl.cli.main(sys.argv[1:], standalone_mode=False); "
        "print(sorted({'numba', 'sklearn', 'tensorflow'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", script, "predict", mixed_run / "export/films.pb"]
    done = subprocess.run(
        command, input="good\n" * rows, capture_output=True, text=True, check=True
    )
    *answers, imported = done.stdout.splitlines()
    assert (len(answers), '"label": "pos"' in answers[-1], imported) == (rows, True, expected)
