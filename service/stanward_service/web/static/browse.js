// Looking through a job's plots and tables. Each loads when it is asked for.

import { download, getPlot, plotPath } from "./api.js";
import { alertBox, el, field, fill, save } from "./dom.js";
import { count, words } from "./format.js";
import { plot, resultTable } from "./results.js";

export function plotBrowser(job, picksPatients = false) {
  const names = job.result.plots;
  if (!names.length) return null;
  const alert = alertBox();
  const frame = el("div", { class: "frame" });
  const buttons = names.map((name) =>
    el("button", { type: "button", onclick: () => show(name) }, words(name)),
  );
  const ids = el("input", { type: "text", autocomplete: "off", placeholder: "id, id" });
  let shown;

  async function show(name) {
    const patients = ids.value
      .split(",")
      .map((id) => id.trim())
      .filter(Boolean);
    const asked = (shown = { name, patients });
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", names[index] === name));
    frame.setAttribute("aria-busy", "true");
    const content = await getPlot(job, name, patients).then(
      (source) => plot(name, source),
      (error) => el("p", { class: "notice bad", role: "alert" }, error.message),
    );
    if (shown === asked) fill(frame, content).removeAttribute("aria-busy");
  }

  const saving = ["png", "svg"].map((format) =>
    alert.button(`Save ${format.toUpperCase()}`, async () => {
      const file = `${shown.name}.${format}`;
      save(await download(plotPath(job, file, shown.patients)), file);
    }),
  );
  for (const button of saving) button.className = "quiet";
  show(names[0]);
  const tabs = el("div", { class: "row tabs", role: "group", "aria-label": "Plots" }, buttons);
  const picker = alert.form(() => show(shown.name), field("Patients to draw", ids), el("button", {}, "Draw"));
  picker.className = "row picker";
  const below = el("div", { class: "row end" }, picksPatients ? picker : null, saving);
  return [names.length > 1 ? tabs : null, frame, below, alert.element];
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
      if (!body.children.length)
        fill(
          body,
          about ? el("p", {}, about) : null,
          resultTable(job, name),
          el("p", {}, csv),
          alert.element,
        );
    };
    const summary = el("summary", {}, words(name), " ", el("span", { class: "muted" }, count(total, "row")));
    return el("details", { ontoggle, open: name === opened }, summary, body);
  });
}
