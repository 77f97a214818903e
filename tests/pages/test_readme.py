"""An author's Markdown loads nothing, runs nothing, and can't grow without bound."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.registry.pages.readme import README_CHARACTERS, markdown, readme_of

PIECES = [
    *"[]()<>!\"'`*_|-:#&\\ \n",
    *("```", "\n\n", "a", "[a]", "[a]: ", "|:-:|", "&lt;", "<script>", "<img src=x onerror=a>"),
    *("javascript:a", "JaVa&#83;cript:a", "data:image/png;a", "//a.test", "https://a.test"),
]
HARMLESS = re.compile(
    r"</?(p|em|strong|s|code|pre|ul|ol|li|h[3-6]|hr|br|blockquote|table|thead|tbody|tr|th|td|a)"
    r'( class="[^"]*"| tabindex="0"| href="https://[^"]*" rel="[a-z ]*"| /)*>'
)


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_only_harmless_tags(text):
    assert "<" not in HARMLESS.sub("", markdown(text))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("# A", "<h3>A</h3>"),
        ("<b>a</b>", "<p>&lt;b&gt;a&lt;/b&gt;</p>"),
        ("![a <b>](https://a.test/a.png)", "<p>[a &lt;b&gt;]</p>"),
        ("[a](/v1/run) [b](//a.test) [c](ftp://a.test)", "<p>a b c</p>"),
        ("[a](data:image/png;base64,AA)", "<p>a</p>"),
        (
            "[a](https://a.test)",
            '<p><a href="https://a.test" rel="nofollow ugc noreferrer">a</a></p>',
        ),
    ],
)
def test_what_markdown_becomes(text, html):
    assert markdown(text).strip() == html


def test_a_cell_is_aligned_without_an_inline_style():
    assert '<th class="right">' in markdown("|a|\n|-:|\n|b|")


@pytest.mark.parametrize(
    "text",
    [
        f"[a]: https://a.test/{'a' * 10_000}\n\n{'[a] ' * 2000}",
        f"[a]: https://a.test '{'a' * 10_000}'\n\n{'[a] ' * 2000}",
        f"{'|a' * 100}\n{'|-' * 100}\n" + "a\n" * 100,
        "a " * 1_000_000,
    ],
    ids=["address", "title", "table", "length"],
)
def test_it_stays_small(text):
    assert len(markdown(text)) < 7 * min(len(text), README_CHARACTERS)


def test_the_readme_is_chosen_and_shown_by_its_name():
    read = {"text": b"# A \xff", "marked": b"\xef\xbb\xbf# B"}.get
    assert readme_of({"LICENSE": "text"}, read) is None
    assert readme_of({"README.txt": "text"}, read) == '<pre tabindex="0"># A \ufffd</pre>'
    assert readme_of({"README": "text", "readme.MD": "marked"}, read) == "<h3>B</h3>\n"
