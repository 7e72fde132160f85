"""No row of a table of texts is lost in silence."""

import pytest

import shortcut_bench as sb
from shortcut_bench.datasets.own_data.texts import new_texts


def read(folder, content):
    (folder / "texts.csv").write_text(content)
    recipe = {"texts": ["review"], "strip": "", "text": {"text_column": "review"}}
    return [text for (text,) in new_texts(folder / "texts.csv", recipe)]


@pytest.mark.parametrize(
    "content",
    [
        'review,label\nfine,pos\nbad,neg\n"so it begins,pos\ndull,neg\na 12" disc,pos\n',
        'label,review\npos,fine\nneg,"so it begins\npos,a 12" disc\nneg,bad\n',
        'id,review\n0,"so it begins\n' + "".join(f"{n},dull\n" for n in range(1, 9)) + '9,a 12" disc\n',
    ],
)
def test_rows_between_two_stray_quotes_are_refused(tmp_path, content):
    with pytest.raises(sb.InputError, match="rows between become one cell"):
        read(tmp_path, content)


def test_paragraphs_with_as_many_commas_as_a_row_stay_one_text(tmp_path):
    assert read(tmp_path, 'review,label\nfine,pos\n"One, two\nthree, four\nfive",pos\n')[1].count("\n") == 2
    assert read(tmp_path, 'label,review\npos,fine\npos,"One\ntwo, three"\n')[1] == "One\ntwo, three"


def test_a_text_may_be_its_columns_name(tmp_path):
    assert read(tmp_path, "id,review\n1,great\n2,Review\nid,review\n3,awful\n") == ["great", "Review", "awful"]
    assert read(tmp_path, "review\ngreat\nReview\nawful\n\n") == ["great", "Review", "awful"]


def test_an_empty_text_in_a_lone_column_is_refused_by_its_line(tmp_path):
    with pytest.raises(sb.InputError, match="line 3"):
        read(tmp_path, 'review\ngreat\n""\nawful\n')
