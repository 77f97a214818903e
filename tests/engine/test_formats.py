"""`ctx.decode` and `ctx.encode`, and core's codecs and viewers over them."""

import base64
import io
import re
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import scellis
from scellis.engine.pictures import picture_of

from support.authoring import refusal

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(tmp_path_factory.mktemp("home")))
        with scellis.Workspace(tmp_path_factory.mktemp("empty"), device="reference") as workspace:
            yield workspace


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def png(array):
    Image.fromarray(array).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def drawn(core, viewer, tensor, **attrs):
    data = core.load(viewer)(np.asarray(tensor, np.float32), attrs=attrs)
    return ElementTree.fromstring(picture_of({"svg": data}).data)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('ctx.encode("text", "é")', "é".encode()),
        ('ctx.decode("text", Uint8Array.of(233), { charset: "latin-1" })', "é"),
        ('ctx.encode("raw", ctx.from([1, -1], { dtype: "i32" }))', b"\1\0\0\0\xff\xff\xff\xff"),
        ('ctx.read(ctx.decode("raw", Uint8Array.of(1, 255), { dtype: "u8" }))', [1, 255]),
        ('ctx.encode("rows", [["a,b", 1]])', b'"a,b",1\n'),
        ('ctx.decode("rows", ctx.encode("text", \'a,"b\\nc"\\r\\n\'))', [["a", "b\nc"]]),
    ],
)
def test_a_body_converts_bytes(js, body, expected):
    assert js(f"return [{body}];") == [expected]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('ctx.decode("jpeg", Uint8Array.of(1))', "no format 'jpeg'"),
        ('ctx.decode("svg", Uint8Array.of(1))', "no format 'svg'"),
        ('ctx.decode("csv", "1,2")', "takes a Uint8Array"),
        ('ctx.decode("csv", Uint8Array.of(), { header: 1 })', "delimiter, skip"),
        ('ctx.decode("text", Uint8Array.of(255))', "can't decode"),
        ('ctx.decode("raw", Uint8Array.of(1, 2, 3))', "can't decode"),
        ('ctx.encode("png", ctx.from([1, 2]))', "an image is"),
        ('ctx.encode("svg", ["svg", "text"])', "an element is"),
        ("ctx.encode()", "format, value"),
    ],
)
def test_a_wrong_call_is_refused_at_its_line(js, body, words):
    (problem,) = refusal(js, f"\nreturn {body};")
    assert (problem.code, problem.line) == ("input", 2) and words in problem.message


def test_csv_keeps_every_float(core):
    table = np.random.default_rng(0).integers(0, 2**32, (50, 4), np.uint32).view(np.float32)
    table[0] = [np.nan, np.inf, -np.inf, 0.1]
    data = core.run("csv_encode", table=table)
    assert data.startswith(b"nan,inf,-inf,0.1\n")
    np.testing.assert_array_equal(core.run("csv_decode", data=data), table, strict=True)


def test_csv_from_a_spreadsheet_is_read(core):
    data = '\ufeffa;b\r\n"1";2e1\r\n'.encode()
    assert core.run("csv_decode", {"delimiter": ";", "skip": 1}, data=data).tolist() == [[1, 20]]


@pytest.mark.parametrize(
    ("stored", "read"), [("f2", "f2"), (">f4", "f4"), ("f8", "f4"), ("i8", "i4"), ("?", "?")]
)
def test_npy_is_read_as_run_reads_an_array(core, stored, read):
    for array in (np.arange(6).reshape(2, 3).T.astype(stored), np.ones((), stored)):
        found = core.run("npy_decode", data=npy(array))
        again = np.load(io.BytesIO(core.run("npy_encode", x=found)))
        np.testing.assert_array_equal(again, array.astype(read), strict=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_every_pixel(core, channels):
    image = np.random.default_rng(0).integers(0, 256, (5, 7, channels), np.uint8)
    found = core.run("png_decode", data=png(image.squeeze()))
    np.testing.assert_allclose(found, image / 255, rtol=1e-6)
    np.testing.assert_array_equal(pixels(core.run("png_encode", pixels=found)), image.squeeze())


def test_a_png_of_16_bits_keeps_its_depth(core):
    found = core.run("png_decode", data=png(np.array([[1, 65535]], np.uint16)))
    np.testing.assert_allclose(found, [[[1 / 65535], [1]]], rtol=1e-6)


def with_size(data, side):
    header = b"IHDR" + side.to_bytes(4) * 2 + data[24:29]
    return data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:]


SMALL_PNG = png(np.arange(64, dtype=np.uint8).reshape(8, 8))


@pytest.mark.parametrize(
    ("codec", "data", "code"),
    [
        ("csv", b"1,2\n3\n", "input"),
        ("csv", b"1,\n", "input"),
        ("npy", b"", "input"),
        ("npy", npy(np.ones(9))[:-1], "input"),
        ("npy", npy(np.ones(9)).replace(b"(9,)", b"(9,("), "input"),
        ("npy", npy(np.array([{}])), "input"),
        ("npy", npy(np.array([2**40])), "input"),
        ("png", b"GIF89a", "input"),
        ("png", SMALL_PNG[:45], "input"),
        ("png", with_size(SMALL_PNG, 100_000), "limit"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_bad_file_is_refused(core, codec, data, code):
    assert refusal(core.run, f"{codec}_decode", data=data)[0].code == code


def points(plot):
    paths = (path.get("d") for path in plot.iter(f"{SVG}path"))
    return [np.array(re.findall(r"([\d.]+) ([\d.]+)", path), float) for path in paths]


def test_a_line_plot_draws_each_row_to_scale_and_keeps_text_as_text(core):
    plot = drawn(core, "line_plot", [[0, 1, 4], [4, np.nan, 0]], title="<b>&\1")
    first, second = points(plot)
    np.testing.assert_allclose(
        np.diff(first[:, 1]) / (first[2, 1] - first[0, 1]), [0.25, 0.75], 0.01
    )
    assert first[2, 1] < first[0, 1] and second[:, 1].tolist() == first[::-2, 1].tolist()
    assert plot.find(f"{SVG}title").text == "<b>& "


def test_a_long_line_stays_small_and_keeps_its_spike(core):
    (line,) = points(drawn(core, "line_plot", np.arange(20_000) == 12_345))
    assert len(line) < 1200 and (line[:, 1] < line[0, 1]).sum() == 1


@pytest.mark.parametrize("values", [[], [3], [0, 0], [np.nan], [-3e38, 3e38], [1e-45, 0]])
@pytest.mark.parametrize("log", [False, True])
def test_a_line_plot_takes_any_values(core, values, log):
    text = ElementTree.tostring(drawn(core, "line_plot", values, log=log), "unicode")
    assert "NaN" not in text and "Infinity" not in text


def test_a_heat_map_gets_lighter_with_the_value(core):
    href = drawn(core, "heat_map", [[-1, 0, 1], [2, 3, np.nan]]).find(f"{SVG}image").get("href")
    cells = pixels(base64.b64decode(href.partition(",")[2])).reshape(6, 3)
    assert (np.diff(cells[:5] @ [0.3, 0.6, 0.1]) > 0).all() and len(set(cells[5])) == 1


def test_an_image_is_scaled_and_clipped(core):
    data = core.run("image_plot", {"low": 1, "high": 6}, x=[[0, 2], [6, 9]])
    assert pixels(picture_of({"png": data}).data).tolist() == [[0, 51], [255, 255]]


def test_skip_counts_records_and_blank_lines_between_wide_rows_are_passed(core):
    data = b'"a","b\nc"\n"1.5",2\n\n3,4\n'
    assert core.run("csv_decode", {"skip": 1}, data=data).tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("data", "said", "hint"),
    [
        (b"1\n\n3\n", "line 2 as csv: its cell is empty", "nan"),
        (b"a,b\n1,2\n", "line 1 as csv: 'a' is not a number", "skip=1"),
        (b"1,2\n\n3,4\n5,1_0\n", "line 4 as csv: '1_0' is not", ""),
        (b"1,\xe9\n", "as utf-8", "save it as UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(core, data, said, hint):
    (problem,) = refusal(core.run, "csv_decode", data=data)
    assert said in problem.message and hint in (problem.hint or "")
