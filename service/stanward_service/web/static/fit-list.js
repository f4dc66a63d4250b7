// The owner's fits, and the way in for another site's card.

import { get, post } from "./api.js";
import { alertBox, card, el, field } from "./dom.js";
import { moment, parseObject, words } from "./format.js";
import { badge, fitTitle } from "./results.js";

export async function fitList() {
  const alert = alertBox();
  const list = el("ul", { class: "fits" });
  const more = alert.button("Show older fits", load);
  let next = "jobs?kind=fit&limit=25";

  async function load() {
    const page = await get(next);
    list.append(...page.items.map(entry));
    next = page.next?.split("/v1/")[1];
    more.hidden = !next;
  }

  await load();
  const none = el("p", {}, "None yet. ", el("a", { href: "#/" }, "Start one"), ".");
  const fits = el("section", { class: "card" }, list.children.length ? list : none, more, alert.element);
  return [el("h1", {}, "Your fits"), fits, cardImport()];
}

function entry(job) {
  const about = el("small", {}, `${words(job.family)} · ${moment(job.created_at)}`);
  return el("li", {}, el("div", {}, el("a", { href: `#/fits/${job.id}` }, fitTitle(job)), about), badge(job));
}

function cardImport() {
  const alert = alertBox();
  const input = el("input", { type: "file", accept: ".json", onchange: () => alert.run(send) });
  async function send() {
    const [file] = input.files;
    if (!file) return;
    input.value = "";
    const query = new URLSearchParams({ name: file.name.replace(/\.json$/i, "") });
    const job = await post(`fits/imports?${query}`, parseObject(await file.text(), "The card"));
    location.hash = `#/fits/${job.id}`;
  }
  const hint = "A card holds what a study learned, without its patients. Imported, it forecasts yours.";
  return card("Use another site’s model", field("Model card", input, hint), alert.element);
}
