import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgepipe.data.classes import class_numbers, read_classes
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
        ("a.jpg,1,7\nmy cat.JPG,2,7\n猫.png,3,7", "several columns"),
    ],
)
def test_a_doubtful_table_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        labels_from_table("t", text, NAMES)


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
