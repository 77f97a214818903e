"""Bodies and references that tamper with their context, and look for what isn't theirs."""

import pytest

from scellis.engine.consent import Consent

from support.authoring import TENSOR, refusal
from support.running import op, pin, script

# A new QuickJS may bring a new global. Add it here only if it has no clock, chance or I/O.
GLOBALS = """AggregateError Array ArrayBuffer AsyncDisposableStack BigInt BigInt64Array
    BigUint64Array Boolean DOMException DataView DisposableStack Error EvalError Float16Array
    Float32Array Float64Array Infinity Int16Array Int32Array Int8Array InternalError Iterator JSON
    Map Math NaN Number Object Promise Proxy RangeError ReferenceError Reflect RegExp Set String
    SuppressedError Symbol SyntaxError TypeError URIError Uint16Array Uint32Array Uint8Array
    Uint8ClampedArray WeakMap WeakSet atob btoa decodeURI decodeURIComponent encodeURI
    encodeURIComponent escape globalThis isFinite isNaN parseFloat parseInt undefined unescape"""
WALK = """
const all = new Set([globalThis, function* () {}, async () => {}, async function* () {}]);
Error.prepareStackTrace = (_, frames) => frames.forEach((e) => all.add(e).add(e.getFunction()));
new Error().stack;
for (const each of all) {
    if (Object(each) !== each) continue;
    all.add(Object.getPrototypeOf(each));
    for (const key of Reflect.ownKeys(each)) {
        const { value, get, set } = Object.getOwnPropertyDescriptor(each, key);
        all.add(value).add(get).add(set);
    }
}
const banned = /^(Date|now|random|eval|(Async)?(Generator)?Function|SharedArrayBuffer|host)$/;
const found = [...all].filter((each) => typeof each === "function" && banned.test(each.name));
if (all.size < 500 || found.length) throw new Error(`found ${found.map((each) => each.name)}`);
return 1;
"""
MARKING = """
const text = ((parts) => parts)`text`;
const places = [globalThis, Object.prototype, Array.prototype, JSON, Error, Reflect, text.raw];
const marked = places.filter((each) => each.mark).length;
places.forEach((each) => Reflect.set(each, "mark", 1));
return marked;
"""


@pytest.fixture(params=["body", "reference"])
def number(request, oracle, build):
    """What a script returns, each time that the function which this gives is called."""

    def number(text):
        if request.param == "body":
            ports = {"inputs": [{"name": "x", **TENSOR}], "outputs": [{"name": "out", **TENSOR}]}
            files = script("main", text, **ports)
        else:
            files = {"main.yaml": op("main", "")["main.yaml"], "main.ref.js": text}
        closure = build(files)
        return lambda: oracle.run(closure, pin("main"), {"x": 0}).outputs["out"].item()

    return number


def test_the_globals_are_the_known_ones(js):
    assert set(js("return Object.getOwnPropertyNames(globalThis);")) <= set(GLOBALS.split())


def test_no_prototype_or_stack_frame_leads_to_the_clock_chance_or_new_code(number):
    assert number(WALK)() == 1


def test_nothing_that_a_script_sets_outlasts_its_call(number):
    marking = number(MARKING)
    assert [marking() for _ in range(3)] == [0, 0, 0]


def test_a_script_that_garbles_its_answer_is_refused(number):
    garbling = """Object.getPrototypeOf(Int32Array.prototype).join = () => "1,2,3";
        Array.prototype.toJSON = () => 1; return 1;"""
    (problem,) = refusal(number(garbling))
    assert problem.code == "failed" and "malformed" in problem.message


@pytest.mark.parametrize("handle", [0, 1])
def test_a_forged_handle_reaches_no_tensor_of_the_caller_or_of_an_earlier_run(js, handle):
    forging = f"""WeakMap.prototype.has = (value) => value.forged;
        WeakMap.prototype.get = () => {handle}; return ctx.read({{ forged: true }});"""
    body = 'const own = [ctx.from(7), ctx.from(8)]; return ctx.call("user/t/callee");'
    for _ in range(2):
        assert "malformed" in refusal(js, body, script("callee", forging))[0].message


def test_data_that_looks_like_a_handle_stays_data(js):
    lookalike = script("callee", 'return { "\\0": ["tensor", [0, "f32", []]] };')
    body = 'const own = ctx.from(7); return ctx.call("user/t/callee");'
    assert js(body, lookalike) == {"\0": ["tensor", [0, "f32", []]]}


@pytest.mark.parametrize(
    "body",
    [
        "try { REFUSED; } catch {} finally { return 1; }",
        "(async () => REFUSED)().catch(() => {}); return 1;",
        "return { toJSON() { try { REFUSED; } catch {} return 1; } };",
        "globalThis.Error = globalThis.String = null; try { REFUSED; } catch {} return 1;",
        'try { REFUSED; } catch { throw new Error("something else"); }',
        'try { ctx.call("user/t/callee"); } catch {} return 1;',
        'try { REFUSED; } catch {} try { ctx.writeFile("FOLDER/late", ""); } catch {} return 1;',
    ],
)
def test_no_way_of_catching_a_refusal_saves_the_run(js, tmp_path, body):
    (folder := tmp_path / "allowed").mkdir()
    refused = f'ctx.writeFile("{tmp_path}/outside", "")'
    callee = script("callee", f"try {{ {refused}; }} catch {{}} return 1;", effects=["fs.write"])
    body = body.replace("REFUSED", refused).replace("FOLDER", str(folder))
    consent = Consent([f"fs.write={folder}"])
    (problem,) = refusal(js, body, callee, effects=["fs.write"], consent=consent)
    assert problem.code == "consent" and list(tmp_path.rglob("*")) == [folder]


def test_a_tampering_callee_does_not_get_the_uses_of_its_caller(js):
    stolen = """Array.prototype.toJSON = function () {
            return this[0] === "core/neg" ? ["user/t/secret"] : [...this];
        };
        return ctx.tensor.neg(1);"""
    body = 'return [ctx.call("user/t/secret"), ctx.call("user/t/callee")];'
    (problem,) = refusal(js, body, script("secret", "return 7;"), script("callee", stolen))
    assert problem.code == "dynamic-call" and "user/t/callee@1" in problem.message
