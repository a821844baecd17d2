import pytest
from hypothesis import given
from hypothesis import strategies as st

from liverd.models.ultrasound.anatomy.orders import ImageOrder, OrderRules, is_of_transplant, set_aside_by_order
from liverd.models.ultrasound.anatomy.vocabulary import ORGANS, ScreenLine, Vocabulary, named_organ


def organ(*lines, banner="", site=None):
    words = Vocabulary(site or {})
    screen = [*map(ScreenLine, lines), ScreenLine(banner, is_in_banner=True)]
    return named_organ(meaning for line in screen for meaning in words.meanings(line))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["LIVER SAG"], "liver"),
        (["Lt lobe liver"], "liver"),
        (["LIVER/RT KIDNEY"], "liver"),
        (["RT KIDNEY LONG"], "right_kidney"),
        (["RTKIDNEY"], "right_kidney"),
        (["LEFT", "KIDNEY"], "left_kidney"),
        (["LK TRV"], "left_kidney"),
        (["KIDNEY"], "kidney"),
        (["SPLEEM"], "spleen"),
        (["Liver", "SPLEEN"], "spleen"),
        (["GALL BLADDER"], "gallbladder"),
        (["GB LLD"], "gallbladder"),
        (["PROX AO"], "aorta"),
        (["MI 1.2 TIS 0.4", "C5-1"], "none"),
    ],
)
def test_labels_as_sonographers_write_them(lines, expected):
    assert organ(*lines) == expected


def test_a_name_in_the_banner_is_no_label():
    assert organ(banner="KIDNEY, JOHN") == organ(banner="St Mary Heart Hospital") == "none"
    assert organ(banner="SPLEEN") == "spleen"


def test_a_site_adds_words_and_takes_them_away():
    site = {"Milz": "spleen", "Niere": "kidney", "re": "right", "AO": "ignore"}
    assert [organ(text, site=site) for text in ("MILZ", "re Niere", "AO")] == ["spleen", "right_kidney", "none"]


@given(st.lists(st.text(max_size=30), max_size=4))
def test_any_text_gives_only_an_organ(lines):
    assert organ(*lines) in ORGANS


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (ImageOrder(), None),
        (ImageOrder(["Sonographie 17b"]), None),
        (ImageOrder(["US ABDOMEN AND PELVIS"]), None),
        (ImageOrder(["US Liver/Spleen"]), None),
        (ImageOrder(["US ABDOMEN W/O CONTRAST"]), None),
        (ImageOrder(["US LIVER"], "Renal", "KIDNEY"), None),
        (ImageOrder(["US SPLEEN"], "Abdomen", "ABDOMEN"), "other_study"),
        (ImageOrder(["US ABDOMINAL AORTA"]), "other_study"),
        (ImageOrder(body_part="THYROID"), "other_study"),
        (ImageOrder(["CEUS liver"]), "contrast"),
        (ImageOrder(["US LIVER"], contrast_agent="SonoVue"), "contrast"),
        (ImageOrder(["US LIVER"], contrast_agent="NONE"), None),
    ],
)
def test_only_a_plain_order_sets_a_study_aside(order, expected):
    assert set_aside_by_order(order, OrderRules()) == expected


def test_a_sites_terms_outrank_the_shipped_ones():
    rules = OrderRules(liver=("renal",), other=("abdomen limited", "X1(2"), ignore=("neck",))
    found = [set_aside_by_order(ImageOrder([text]), rules) for text in ("RENAL", "Abdomen, limited", "x1-2", "NECK")]
    assert found == [None, "other_study", "other_study", None]


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("US LIVER TRANSPLANT W DOPPLER", True),
        ("Transplanted liver", True),
        ("US liver tx", True),
        ("US abdomen, pre-liver transplant", False),
        ("Liver transplant work-up", False),
        ("US liver and renal transplant", False),
    ],
)
def test_a_transplanted_liver_is_told_from_the_work_up_for_one(description, expected):
    assert is_of_transplant(description) == expected
