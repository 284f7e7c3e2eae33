import numpy as np

from mtl.core.labels import LabelMap, Pool


def test_labels_are_matched_by_name_whatever_their_spelling():
    found = LabelMap.by_name(["Neg", "1.0", "other"], ["1", "neg"])
    assert (found.classes, found.is_one_to_one) == ((1, 0, -1), False)
    assert found.inverse().classes == (1, 0)


def test_a_map_in_part_leaves_out_what_the_other_lacks():
    partial = LabelMap((2, -1, 0), 3)
    assert partial.send(np.array([0, 1, 2, -1])).tolist() == [2, -1, 0, -1]
    assert partial.fetch(np.array([[1.0, 2.0, 3.0]])).tolist() == [[3, 0, 1]]
    assert partial.then(LabelMap((1, -1, 0), 2)) == LabelMap((0, -1, 1), 2)


def test_a_pool_sends_each_row_through_its_own_tasks_map():
    pool = Pool({"a": LabelMap((0, 1), 2), "b": LabelMap((1, 0), 2)})
    assert pool.send(np.array(["a", "b", "b"]), np.array([0, 0, 1])).tolist() == [0, 1, 0]
