import re
import shutil

import pytest

from support import ROOT

# For each notebook: what it must print, and what its prose claims, as a last cell.
EXPECTED = {
    "1_from_a_frame_to_a_model": (
        r"\['positive', 'negative'\].*\[b'positive' b'negative'\]",
        "assert scores['accuracy'] > 0.68",
    ),
    "2_question_matching": (
        r"\nWhat does a cheque book cost\? +0\.[5-9]",
        "assert results['sharing']['bank']['shared'] > results['sharing']['bank']['alone']",
    ),
    "3_the_adversary_and_sharing": (
        r"tomatoes: sharing helped",
        "assert found[0.05]['probe on shared features'] < found[0]['probe on shared features']",
    ),
    "4_from_no_labels_to_a_trusted_model": (
        r"accuracy is unknown.*The new model is .*\['positive', None\]",
        "assert doubted.slip.mean() > 0.1",
    ),
    "5_from_a_table_to_a_served_model": (
        r"both queue and priority right.*'label': 'billing'.*'interval'",
        "assert answers.queue.tolist() == ['billing', 'feature']",
    ),
}


@pytest.mark.heavy("trains on a corpus that it downloads")
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_a_notebook_runs_and_shows_what_it_says(path, tmp_path):
    import nbclient
    import nbformat

    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    (tmp_path / "notebooks").mkdir()
    book, (printed, claim) = nbformat.read(path, 4), EXPECTED[path.stem]
    assert not any(cell.get("outputs") for cell in book.cells), "clear the outputs"
    book.cells.append(nbformat.v4.new_code_cell(claim))
    nbclient.execute(book, cwd=tmp_path / "notebooks")
    nbformat.write(book, tmp_path / path.name)

    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    text = "\n".join(x.get("text") or x["data"]["text/plain"] for x in outputs)
    assert re.search(printed, text, re.DOTALL), text
    for page in re.findall(r'<iframe.*?src="([^"#]*)', str(outputs).replace("\\n", " ")):
        assert (tmp_path / "notebooks" / page).is_file()
