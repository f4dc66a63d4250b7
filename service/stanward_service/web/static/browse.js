// Looking through a job's plots and tables. Each loads when it is asked for.

import { download, getPlot } from "./api.js";
import { alertBox, el, fill, save } from "./dom.js";
import { count, words } from "./format.js";
import { plot, resultTable } from "./results.js";

export function plotBrowser(job) {
  const names = job.result.plots;
  if (!names.length) return null;
  const alert = alertBox();
  const frame = el("div", { class: "frame" });
  const buttons = names.map((name) => el("button", { type: "button", onclick: () => show(name) }, words(name)));
  let shown;

  async function show(name) {
    shown = name;
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", names[index] === name));
    frame.setAttribute("aria-busy", "true");
    const content = await getPlot(job, name).then(
      (source) => plot(name, source),
      (error) => el("p", { class: "notice bad", role: "alert" }, error.message),
    );
    if (shown === name) fill(frame, content).removeAttribute("aria-busy");
  }

  const saving = ["png", "svg"].map((format) =>
    alert.button(`Save ${format.toUpperCase()}`, async () => {
      const file = `${shown}.${format}`;
      save(await download(`jobs/${job.id}/plots/${file}`), file);
    }),
  );
  for (const button of saving) button.className = "quiet";
  show(names[0]);
  const tabs = el("div", { class: "row tabs", role: "group", "aria-label": "Plots" }, buttons);
  return [names.length > 1 ? tabs : null, frame, el("div", { class: "row end" }, saving), alert.element];
}

export function tableBrowser(job, family, opened = null) {
  return Object.entries(job.result.tables).map(([name, { total }]) => {
    const alert = alertBox();
    const body = el("div");
    const csv = alert.button(`Download ${name}.csv`, async () =>
      save(await download(`jobs/${job.id}/tables/${name}?format=csv`), `${name}.csv`),
    );
    const about = family.tables[name]?.replace(/`([^`]*)`/g, "“$1”");
    const ontoggle = () => {
      if (!body.children.length) fill(body, about ? el("p", {}, about) : null, resultTable(job, name), el("p", {}, csv), alert.element);
    };
    const summary = el("summary", {}, words(name), " ", el("span", { class: "muted" }, count(total, "row")));
    return el("details", { ontoggle, open: name === opened }, summary, body);
  });
}
