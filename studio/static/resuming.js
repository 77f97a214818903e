// The form that takes a restarted Studio's address. Opening it would leave unsaved work behind.

import { resume } from "./api.js";
import { fill, h, labelled, panel, remark } from "./dom.js";
import { actionForm, announce } from "./feedback.js";

export function offerToResume(place) {
  if (place.hasChildNodes()) return;
  const [address, said] = [h("input", { autocomplete: "off" }), h("div")];
  async function go() {
    await resume(address.value.trim());
    fill(place);
    announce("The Studio answers again.");
  }
  const form = actionForm("Go on", said, go, labelled("Its new address", address));
  const about = remark("Start `scellis studio` again. Unsaved work stays in this tab.");
  fill(place, panel("The Studio has stopped", about, form, said));
}
