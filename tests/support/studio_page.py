"""The Studio's page, used as its author uses it."""

from playwright.sync_api import expect

expect.set_options(timeout=60_000)

# tanh(softplus(x)) is n / (n + 2) for n = e^x (e^x + 2), which loses nothing where e^x is tiny.
MISH_KERNEL = """\
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.outNumel { return; }
    let e = exp(min(x[id.x], 20.0));
    let n = e * (e + 2.0);
    out[id.x] = x[id.x] * (n / (n + 2.0));
}
"""


class StudioPage:
    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        expect(page.locator("h1")).to_be_visible()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def press(self, name):
        """By keyboard, which also needs no wait for the page to stand still."""
        self.page.get_by_role("button", name=name, exact=True).press("Enter")

    def go(self, address, title):
        self.page.evaluate("address => { location.hash = address }", address)
        self.page.locator("h1").get_by_text(title, exact=True).wait_for()

    def open(self, entity):
        self.go(f"#/entity/{entity}", entity)

    def create(self, taxonomy, name):
        self.go("#/", "Write an entity")
        self.panel("New").get_by_role("combobox").select_option(taxonomy)
        self.panel("New").get_by_role("textbox").fill(name)
        self.press("Create")
        expect(self.panel("Record")).to_be_visible()

    def save(self):
        self.press("Save")
        self.page.locator("#view").get_by_text("Saved.", exact=True).wait_for()

    def is_sound(self):
        expect(self.panel("Check")).to_contain_text("No problems.")

    def write_mish(self, owner):
        self.create("webir.op.elementwise", "mish")
        self.field("summary").fill("Gate each value by the tanh of its softplus")
        self.field("mish.ref").fill("out = x * tanh(softplus(x))\n")
        for part in ("kernels", "kernels.forward", "item to kernels.forward"):
            self.press(f"add {part}")
        for part in ("when", "when.dtype"):
            self.press(f"add kernels.forward[0].{part}")
        self.field("kernels.forward[0].when.dtype").select_option("f32")
        self.field("kernels.forward[0].id").fill(f"user/{owner}/mish_f32")
        self.field("mish_f32.wgsl").fill(MISH_KERNEL)

    def prove(self):
        """Each obligation's result."""
        self.press("Prove")
        expect(self.panel("Proofs").get_by_role("table")).to_be_visible()
        return self.panel("Proofs").locator(".badge").all_inner_texts()

    def run(self, **inputs):
        """The text of the only output."""
        for name, text in inputs.items():
            self.panel("Run").get_by_label(name, exact=True).fill(text)
        self.press("Run")
        return self.panel("Run").locator("pre").inner_text()
