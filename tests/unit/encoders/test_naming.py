import pytest

from backbones import write_model
from mtl.config.load import load_config
from mtl.encoders.pretrained.reading import read_tokenizer
from mtl.errors import InputError
from mtl.workflows import check
from support import DATA, as_json, config_for, mtl, two_tasks, write_texts


def test_an_encoder_is_a_folder_beside_the_config_or_else_a_name(tmp_path):
    (tmp_path / "here").mkdir()
    settings = {"teacher": "hf:org/name", "vectors": {"source": "hf:here"}}
    config = load_config([config_for(tmp_path, two_tasks(tmp_path), **settings)])
    assert (config.teacher, config.vectors.source) == ("hf:org/name", f"hf:{tmp_path / 'here'}")
    with pytest.raises(InputError, match="needs a model"):
        load_config([tmp_path / "config.yaml"], ["teacher='hf:'"])


def test_check_suggests_a_backbone_for_a_small_corpus(tmp_path, monkeypatch):
    folder = write_model(tmp_path / "model").removeprefix("hf:")
    monkeypatch.setattr(check, "read_tokenizer", lambda _, *rest: read_tokenizer(folder, *rest))
    assert "--backbone auto" in mtl("check", DATA / "products.csv").stdout
    (chinese,) = as_json("check", DATA / "tickets_zh.jsonl", "--backbone", "auto")["hints"]
    assert "multilingual" in chinese
    assert "e5" not in chinese
    assert as_json("check", write_texts(tmp_path / "large.tsv", 5000))["hints"] == []
