import pytest

from rsa_caption import InputError
from rsa_caption.datasets.groups import read_groups, select_targets


def groups_from(folder, name, text):
    (folder / name).write_text(text)
    return read_groups(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.jsonl", '{"id": "x", "images": ["p/a", "p/b"]}\n\n{"id": "y", "images": ["c"]}\n'),
        ("g.json", '[{"ID": "x", "Images": ["p/a", "p/b"]},\n {"id": "y", "images": ["c"]}]'),
        ("g.csv", "group,image\nx,p/a\ny,c\nx,p/b\nx,./p/a\n"),
        ("g.txt", "Shop\nImage;Group\np\\a;x\np\\b;x\nc;y\n"),
    ],
)
def test_forms_of_a_groups_file(name, text, tmp_path):
    found = {g.id: [m.path for m in g.members] for g in groups_from(tmp_path, name, text)}
    assert found == {"x": [tmp_path / "p/a", tmp_path / "p/b"], "y": [tmp_path / "c"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1, "images": ["a"]}\n{"id": 2, "ima', "line 2 is not valid JSON"),
        ('{"id": 1, "images": "a.jpg"}', "line 1: expected"),
        ('{"id": 1, "images": [3]}', "line 1: expected"),
        ('{"id": 1, "images": ["a"]}\n' * 2, "line 2: the group 1 is listed twice"),
        ('{"id": 1, "images": []}', "line 1: the group 1 has no images"),
        ('{"version": 2}', "newer format"),
        ("group,image\n", "lists no images"),
        ("group,image\nx,a\n,b\n", "line 3: the group cell is empty"),
    ],
)
def test_a_bad_groups_file_names_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        groups_from(tmp_path, "groups", text)


def test_a_group_typed_two_ways_is_one_group_with_a_note(tmp_path, caplog):
    (group,) = groups_from(tmp_path, "g.csv", "group,image\nRed bus,a\nred  BUS.,b\n")
    assert (group.id, len(group.members)) == ("Red bus", 2)
    assert "line 3: 'red  BUS.' is taken as the group 'Red bus'" in caplog.text


def test_a_target_is_found_by_name_or_by_path(tmp_path):
    groups = groups_from(tmp_path, "g.csv", "group,image\nx,a\nx,b\ny,c\nz,b\n")
    for target in ("b", str(tmp_path / "b")):
        chosen = {g.id: [m.is_target for m in g.members] for g in select_targets(groups, [target])}
        assert chosen == {"x": [False, True], "z": [True]}
    with pytest.raises(InputError, match="--target d is not among"):
        select_targets(groups, ["d"])
