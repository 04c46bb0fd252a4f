from rsa_caption.io.names import local_path


def test_a_no_break_space_stands_for_a_plain_one_unless_the_file_has_it(tmp_path):
    (tmp_path / "blue shirt.jpg").touch()
    assert local_path("blue\xa0shirt.jpg", tmp_path).name == "blue shirt.jpg"
    (tmp_path / "blue\xa0shirt.jpg").touch()
    assert local_path("blue\xa0shirt.jpg", tmp_path).name == "blue\xa0shirt.jpg"
