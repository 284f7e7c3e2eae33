from mtl.runs.folder import RunFolder
from support import contents


def test_a_replacement_cut_short_is_completed(tmp_path):
    for name, text in {
        "run.json": '{"format_version": 1}',
        "kept/old.npz": "",
        ".ready/kept/new.npz": "",
        ".ready/run.json": '{"format_version": 1}',
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with RunFolder(tmp_path).claimed():
        assert sorted(contents(tmp_path)) == ["kept/new.npz", "run.json"]


def test_a_users_file_of_a_runs_name_is_no_replacement(tmp_path):
    (tmp_path / ".ready").mkdir()
    (tmp_path / ".ready/config.yaml").write_text("mine")
    with RunFolder(tmp_path).claimed():
        assert list(contents(tmp_path)) == [".ready/config.yaml"]
