import pytest

from scellis.engine.pictures import picture_of

from support.authoring import refusal

OPEN = '<svg xmlns="http://www.w3.org/2000/svg">'


def svg(inside):
    return f"{OPEN}{inside}</svg>"


def test_an_inert_svg_passes_unchanged():
    text = '<?xml version="1.0" encoding="UTF-8"?>' + svg(
        '<title>f(x) &lt; 1 é</title><defs><linearGradient id="a"><stop stop-color="rgb(1,2,3)"/>'
        '</linearGradient></defs><g transform="translate(1 2) rotate(3)" aria-label="f(x)">'
        '<rect fill="url(#a)"/><image href="data:image/png;base64,AAAA"/></g>'
    )
    for given in (text, text.encode()):
        picture = picture_of({"svg": given})
        assert (picture.data, picture.media_type) == (text.encode(), "image/svg+xml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (svg("<script>1</script>"), "'script'"),
        (svg("<foreignObject/>"), "'foreignObject'"),
        (svg("<style>a{}</style>"), "'style'"),
        (svg("<a/>"), "'a'"),
        (svg("<use/>"), "'use'"),
        (svg('<set attributeName="href"/>'), "'set'"),
        (svg('<s:script xmlns:s="http://www.w3.org/2000/svg"/>'), "'s:script'"),
        (svg('<g xmlns="http://www.w3.org/1999/xhtml"/>'), "xmlns="),
        (svg('<g onload="1"/>'), "onload="),
        (svg('<g style="fill:red"/>'), "style="),
        (svg('<image href="other.png"/>'), "href="),
        (svg('<image href="data:image/svg+xml;base64,AAAA"/>'), "href="),
        (svg('<linearGradient href="data:image/png;base64,AAAA"/>'), "href="),
        (svg('<image xlink:href="other.png"/>'), "xlink:href="),
        (svg('<g fill="url(other.svg#a)"/>'), "fill="),
        (svg('<g fill="URL(other.svg#a)"/>'), "fill="),
        (svg('<g fill="url(#a) url&#40;other.svg)"/>'), "fill="),
        (svg(r'<g fill="\75rl(other.svg#a)"/>'), "fill="),
        (svg("<!--><b>-->"), "comment"),
        (svg("<title><![CDATA[</title><b>]]></title>"), "CDATA"),
        (svg("<desc><image/></desc>"), "inside <desc>"),
        ('<!DOCTYPE svg [<!ENTITY a "b">]>' + svg("&a;"), "DOCTYPE"),
        ('<?xml-stylesheet href="other.css"?>' + svg(""), "instruction"),
        ('<?xml version="1.0" encoding="UTF-7"?>' + svg(""), "UTF-8"),
        (svg("").encode("utf-16"), "UTF-8"),
        ("<svg/>", "must start"),
        (OPEN, "not XML"),
        (svg("") + svg(""), "not XML"),
        (svg("<g>" * 100 + "</g>" * 100), "100 elements deep"),
    ],
)
def test_anything_else_is_refused(text, words):
    assert words in refusal(picture_of, {"svg": text})[0].message


@pytest.mark.parametrize("outputs", [{"png": svg("").encode()}, {"out": b""}, {"svg": 1}])
def test_other_outputs_are_no_picture(outputs):
    assert refusal(picture_of, outputs)[0].code == "failed"
