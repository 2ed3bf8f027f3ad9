"""Words on a drawn picture."""

import sys

import pytest
from PIL import Image, ImageFont

from npuflow.runtime import draw
from npuflow.runtime.feed import Framing
from npuflow.runtime.results import Text
from tests.test_heads import processing_for


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems keep their fonts elsewhere.")
def test_words_beyond_ascii_take_a_font_of_the_system(tmp_path, monkeypatch, request):
    (tmp_path / "fonts").mkdir()
    installed = tmp_path / "fonts/wqy-microhei.ttc"
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path))
    request.addfinalizer(draw._font.cache_clear)
    picture = Image.new("RGB", (94, 24))
    assert draw.draw(picture, Text("京A"), processing_for("text", None, {}), Framing(picture.size)).height > 24
    draw._font.cache_clear()
    installed.write_bytes(ImageFont.load_default(10).font_bytes)
    assert [draw._font(11, is_ascii).path == str(installed) for is_ascii in (False, True)] == [True, False]
