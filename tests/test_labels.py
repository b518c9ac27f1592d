import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgepipe.data.classes import class_numbers, read_classes, shown_names
from edgepipe.data.labels import labels_from_table
from edgepipe.data.tables import read_text
from edgepipe.errors import InputError
from edgepipe.results.offsets import find_offset

NAMES = ["val/a.jpg", "val/my cat.JPG", "val/猫.png"]


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,1\nmy cat.JPG,2\n猫.png,3",
        "a.jpg 1\nmy cat.JPG 2\n猫.png 3\nother.jpg 4\n",
        "Labels of May;\r\n\r\nfile;label\r\n猫.png;3\r\nmy cat.jpg; 2\r\na.jpg;1\r\n;\r\n",
        "label\tfile\n1\tC:\\val\\a.jpg\n2\tC:\\val\\my cat.JPG\n3\tC:\\val\\猫.png",
        "file,y,category,label\na.jpg,7,8,1\nmy cat.JPG,7,8,2\n猫.png,7,8,3",
        'width,id,class\n9,a,1\n9,"my cat",2\n9,猫,3',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tables_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "t").write_bytes(text.encode(encoding))
    assert labels_from_table("t", read_text("t", tmp_path / "t"), NAMES) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n3", "names none of the evaluation files"),
        ("a.jpg,1\n猫.png,3", "no label for val/my cat.JPG"),
        ("a.jpg,1\na.jpg,2", "t:2: val/a.jpg has another label on line 1"),
        ("file,label,width\na.jpg,,7\nmy cat.JPG,,7\n猫.png,,7", "no label for val/a.jpg"),
        ("a.jpg,1,7\nmy cat.JPG,2,7\n猫.png,3,7", "several columns"),
    ],
)
def test_a_doubtful_table_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        labels_from_table("t", text, NAMES)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("a.jpg,Lofe 👨‍🔧 ✅\nb.jpg,x\n", "utf-8"),
        ("a.jpg,1\n" * 50_000 + "é.jpg,1", "utf-8"),
        ("猫\n狗\n飞机\n汽车\n", "gbk"),
        ("tench\ncrème brûlée\njalapeño\n", "cp1252"),
        ("a.jpg,1\nb.jpg,2\n", "utf-16-le"),
    ],
    ids=["emoji", "late accent", "Chinese Windows", "Western Windows", "no mark"],
)
def test_text_is_decoded(tmp_path, text, encoding):
    (tmp_path / "t").write_bytes(text.replace("\n", "\r").encode(encoding))
    assert read_text("t", tmp_path / "t") == text


@given(st.text("ab+-,\n é猫😀~{}№"))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "text").write_bytes(text.encode())
    assert read_text("t", path) == text


@given(
    st.lists(st.sampled_from(["a.jpg", "my cat", "猫.png", "1", "label", *',;\t|"# \n\\/']), max_size=25).map("".join)
)
def test_any_table_gives_a_label_for_each_file_or_a_message(text):
    try:
        assert len(list(filter(None, labels_from_table("t", text, NAMES[:1])))) == 1
    except InputError as error:
        assert str(error).startswith(("t ", "t:"))  # noqa: PT017


def test_whole_numbers_may_be_written_in_any_way_that_is_certain():
    assert class_numbers(["1.200000000000000000e+01", "3,0", "007"], None, None)["numbers"] == [12, 3, 7]
    assert class_numbers(["1.000", "0.000"], None, None)["numbers"] == [1, 0]
    for doubtful, message in (("1,000", "thousands or decimals"), ("1.5", "not a class number")):
        with pytest.raises(InputError, match=message):
            class_numbers([doubtful, "3"], None, None)


@pytest.mark.parametrize(
    "text",
    [
        '"cat, tame"\r\nwine\N{NO-BREAK SPACE}bottle \r\n狗\r\n\r\n',
        "1: cat, tame\n\n2: wine bottle\n3: 狗",
        "0,cat, tame\n2,狗\n1,wine bottle",
        "My classes;\n;\nid;name\n0;cat, tame\n\n1;wine bottle\n2;狗\n;",
        'index,mid,display_name\n0,/m/a,"cat, tame"\n1,/m/b,wine bottle\n2,/m/c,狗',
        "animal\tno\ncat, tame\t0\nwine bottle\t1\n狗\t2",
    ],
)
def test_class_names_as_people_save_them(tmp_path, text):
    (tmp_path / "c").write_bytes(text.encode("utf-8-sig"))
    assert shown_names(read_classes("c", tmp_path / "c")) == ["cat, tame", "wine bottle", "狗"]


@pytest.mark.parametrize("text", ["1\n2\n0", "background\n1 euro\n2 euro", '"\n#\n,\n;\n[', "ethanol\n1,2-diol"])
def test_names_that_only_look_like_a_table_keep_their_places(tmp_path, text):
    (tmp_path / "c").write_text(text)
    assert read_classes("c", tmp_path / "c") == text.split("\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name\n1,cat\n3,dog", "with no gap"),
        ("\nAnimals\n\ncat\ndog", "c:3: a blank line or a title"),
        ("{0: 'cat',\n 1: 'dog'}", "no plain list"),
    ],
)
def test_a_doubtful_class_list_is_refused(tmp_path, text, message):
    (tmp_path / "c").write_text(text)
    with pytest.raises(InputError, match=message):
        read_classes("c", tmp_path / "c")


cells = st.text('ab1,;é" ', min_size=1, max_size=6).map(lambda text: f"x{text}x")


@given(st.dictionaries(cells, cells, min_size=2, max_size=6), st.sampled_from(",;\t"), st.booleans())
def test_what_a_csv_writer_wrote_is_read_back(labels, delimiter, label_first):
    text = io.StringIO()
    rows = [[f"{name}.jpg", label][:: -1 if label_first else 1] for name, label in labels.items()]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    assert labels_from_table("t", text.getvalue(), [f"val/{name}.jpg" for name in labels]) == list(labels.values())


def test_labels_are_names_ids_numbers_or_folders():
    classes = ["n01440764 tench, Tinca tinca", "n02012849 crane", "n03126707 crane", "n04591713 wine bottle"]
    assert class_numbers(["Wine_Bottle", "n03126707", "tench"], classes, None)["numbers"] == [3, 2, 0]
    assert class_numbers(["3", "0.0"], classes, None)["numbers"] == [3, 0]
    assert class_numbers(["dog", "cat"], None, ["cat", "dog"])["numbers"] == [1, 0]
    with pytest.raises(InputError, match="several classes"):
        class_numbers(["crane"], classes, None)
    with pytest.raises(InputError, match="a number among names"):
        class_numbers(["tench", "3"], classes, None)


def test_numbered_class_lines_count_by_their_numbers(tmp_path):
    (tmp_path / "c").write_text("\n".join(sorted(f"{number} class{number}" for number in range(12))))
    assert class_numbers(["10", "class2"], read_classes("c", tmp_path / "c"), None)["numbers"] == [10, 2]


@pytest.mark.parametrize(
    ("labels", "predicted", "outputs", "classes", "offset"),
    [
        ([0, 1, 2, 9], [0, 1, 2, 3], 10, None, 0),
        ([0, 1, 2, 9], [1, 2, 3, 4], 11, None, 1),
        ([0, 1, 2, 9], [5, 5, 5, 5], 11, 10, 1),
        ([0, 1, 2, 9], [0, 1, 2, 9], 11, 10, 0),
        ([1, 2, 3, 10], [0, 1, 2, 9], 10, None, -1),
        ([3, 3, 3, 3], [4, 4, 4, 4], 10, None, 0),
    ],
)
def test_a_background_class_is_detected_only_on_evidence(labels, predicted, outputs, classes, offset):
    assert find_offset(labels, predicted, outputs, classes) == offset
