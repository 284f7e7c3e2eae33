from fuzz_parsers import fuzz


def test_mutated_files_raise_nothing_but_the_input_error(tmp_path):
    assert len(list(fuzz(tmp_path, range(3000)))) == 3000
