"""What one optimizer step changes, and what each setting does to it."""

import numpy as np
import pytest

from mtl.training.progress import Progress
from mtl.training.stepper import rate_factor
from stepping import plan_for, step_once, stepper_for
from support import two_tasks, write_pairs, write_texts


def changed(changes):
    return {name for name, change in changes.items() if change.any()}


def test_a_step_changes_the_shared_parts_and_its_own_and_nothing_of_another_task(tmp_path):
    changes, _, feed = step_once(stepper_for(tmp_path, two_tasks(tmp_path)))
    weights = {name for name in changed(changes) if not name.startswith("optimizer")}
    assert weights == {
        "embedding",
        "shared",
        "pool/0",
        "task/a",
        "discriminator",
        "discriminator/memory",
    }
    assert {
        name for name in changes if "task/b" in name or "loss_scale" in name
    } == changes.keys() - changed(changes)
    assert {"optimizer/task/a/shared/m", "optimizer/task/b/shared/m"} <= changes.keys()
    assert not changes["discriminator/memory"][1].any()
    assert set(np.flatnonzero(changes["embedding"].any(1))) <= {1, *feed.ids}


def test_each_adam_counts_its_own_steps(tmp_path):
    stepper = stepper_for(tmp_path, two_tasks(tmp_path), train={"decay": "none"})
    changes, *_ = step_once(stepper, "b", progress=Progress(phase_step=90, task_steps={"a": 90}))
    # Adam's first step, and only that, moves a weight by exactly the learning rate.
    assert np.abs(changes["task/b"]).max() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(
    ("sharing", "expected"),
    [("none", {"private"}), ("shared", {"shared"}), ("shared_private", {"shared", "private"})],
)
def test_sharing_chooses_the_encoders(tmp_path, sharing, expected):
    stepper = stepper_for(tmp_path, two_tasks(tmp_path), model={"sharing": sharing})
    assert set(stepper.phase.networks["a"].shape.cnns.names) == expected
    assert ("shared" in changed(step_once(stepper)[0])) == ("shared" in expected)
    phases = plan_for(tmp_path, two_tasks(tmp_path), model={"sharing": sharing}).phases
    assert [p.tasks for p in phases] == ([["a"], ["b"]] if sharing == "none" else [["a", "b"]])


def test_texts_leave_the_alignment_taps_alone(tmp_path):
    tasks = {
        "a": {"train": write_texts(tmp_path / "a.tsv", 60)},
        "p": {"train": write_pairs(tmp_path / "p.tsv", 60)},
    }
    stepper = stepper_for(tmp_path, tasks)
    assert "shared_alignment" not in changed(step_once(stepper, "a")[0])
    assert {"shared", "shared_alignment"} <= changed(step_once(stepper, "p")[0])


def test_frozen_vectors_stay(tmp_path):
    stepper = stepper_for(tmp_path, two_tasks(tmp_path), vectors={"frozen": True})
    assert {"embedding", "shared"} & changed(step_once(stepper)[0]) == {"shared"}


SGD = {"optimizer": "sgd", "decay": "none", "clip_norm": None}


@pytest.mark.parametrize(
    "setting",
    [{"adversarial": 0}, {"orthogonality": 0}, {"l2": 0.1}, {"dropout": 0}, {"word_dropout": 0}],
    ids=str,
)
def test_each_loss_and_dropout_reaches_the_shared_encoder(tmp_path, setting):
    tasks = two_tasks(tmp_path)
    usual, other = (
        step_once(stepper_for(tmp_path, tasks, train=SGD, model={"bottleneck": 16} | m))[0]
        for m in ({}, setting)
    )
    assert np.abs(usual["shared"] - other["shared"]).max() > 1e-7


def test_sgd_moves_by_the_gradient_and_clipping_bounds_it(tmp_path):
    tasks, moved = two_tasks(tmp_path), {}
    for limit in (None, 0.05):
        stepper = stepper_for(
            tmp_path, tasks, vectors={"frozen": True}, train=SGD | {"clip_norm": limit}
        )
        changes, statistics, _ = step_once(stepper)
        moved[limit] = np.sqrt(sum((changes[n] ** 2).sum() for n in ("shared", "pool/0", "task/a")))
    assert statistics["gradient_norm"] > 0.1
    assert moved == pytest.approx(
        {None: 0.01 * statistics["gradient_norm"], 0.05: 0.0005}, rel=1e-2
    )


def test_adamw_also_shrinks_the_weights(tmp_path):
    tasks, train = two_tasks(tmp_path), {"decay": "none", "weight_decay": 0.5}
    both = [stepper_for(tmp_path, tasks, train=train | {"optimizer": o}) for o in ("adam", "adamw")]
    weights = both[0].state.arrays()["shared"]
    adam, adamw = (step_once(stepper)[0]["shared"] for stepper in both)
    np.testing.assert_allclose(adamw - adam, -0.005 * weights, atol=1e-7)


def test_the_adversary_ramps_up_and_sees_unlabeled_text(tmp_path):
    tasks = two_tasks(tmp_path)
    (tmp_path / "inbox.txt").write_text("".join(f"a{n} a3 inbox\n" for n in range(20)))
    tasks["a"]["unlabeled"] = str(tmp_path / "inbox.txt")
    train = {"adversary_ramp": 0.5, "unlabeled_share": 0.25, "embedding_rate": 0.3, "decay": "none"}
    stepper = stepper_for(tmp_path, tasks, train=train)
    changes, _, feed = step_once(stepper, done=0.1)
    assert feed.rates.tolist() == pytest.approx([0.01, 0.3, 0.01, 0.0001, 0.001])
    assert feed.row_weights.tolist() == [1 / 16] * 16 + [0] * 4
    assert changes["embedding"][stepper.records.vocabulary.encode(["inbox"])].any()


@pytest.mark.parametrize(
    ("done", "decay", "expected"),
    [(0.1, "linear", 0.5), (0.4, "linear", 0.75), (0.4, "cosine", 0.853553), (0.9, "none", 1)],
)
def test_rates_warm_up_and_decay(done, decay, expected):
    assert rate_factor(done, 0.2, decay) == pytest.approx(expected)


def test_a_tasks_name_may_end_like_a_weights(tmp_path):
    tasks = {"embedding": {"train": write_texts(tmp_path / "a.tsv", 60)}}
    assert "task/embedding" in changed(step_once(stepper_for(tmp_path, tasks), "embedding")[0])
