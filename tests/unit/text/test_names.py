import pytest

from mtl.text.names import in_words, name_texts


@pytest.mark.parametrize(
    "label",
    [
        "card_not_working",
        "CardNotWorking",
        "cardNotWorking",
        "CARD-NOT-WORKING",
        "card.not/working",
    ],
)
def test_a_name_reads_as_words(label):
    assert in_words(label) == "card not working"


def test_capitals_and_phrases_stay_together():
    assert [in_words("ATMFee"), in_words("Späte Lieferung")] == ["atm fee", "Späte Lieferung"]


@pytest.mark.parametrize(
    "labels", [["0", "1"], ["LABEL_0", "LABEL_1"], ["P1", "P2", "x"], ["1", "2", "other"]]
)
def test_codes_say_nothing(labels):
    assert name_texts(labels, {}) == [""] * len(labels)


def test_names_with_digits_or_signs_stand_beside_others():
    labels = ["tier 1 support", "tier 2 support", "C++", "w2"]
    assert name_texts(labels, {}) == ["tier 1 support", "tier 2 support", "c++", "w2"]


def test_a_description_joins_a_name_and_stands_for_a_code():
    found = name_texts(["Fault", "7", "8", "差"], {"fault": " it broke ", "7": "a refund"})
    assert found == ["fault: it broke", "a refund", "", "差"]
