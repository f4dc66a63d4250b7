// From a file to a queued fit: data, family, columns.

import { erase, getFamilies, post, upload } from "./api.js";
import { alertBox, card, el, field, fill, submitButton } from "./dom.js";
import { count, words } from "./format.js";
import { modelForm } from "./model-form.js";
import { table } from "./results.js";

export async function newFit(signal) {
  const families = await getFamilies();
  const [dataAlert, fitAlert] = [alertBox(), alertBox()];
  const accept = ".csv,.tsv,.txt,.xlsx,.parquet,.json";
  const file = el("input", { type: "file", accept, onchange: uploadChosen });
  const sheet = el("input", { type: "text", onchange: uploadChosen });
  const sheetField = field("Sheet", sheet, "Leave it empty if the workbook has one table.");
  const name = el("input", { type: "text", maxlength: 300 });
  const described = el("div", { "aria-live": "polite" });
  const mapping = el("div");
  const radios = families.map((family) =>
    el("input", { type: "radio", name: "family", value: family.name, onchange: () => showMapping() }),
  );
  let dataset;
  let turn = 0;

  // An upload that is never fitted would otherwise stay in the service, where this page does not list it.
  function discard() {
    if (dataset) erase(`datasets/${dataset.id}`).catch(() => {});
    dataset = null;
    return ++turn;
  }
  signal.addEventListener("abort", discard);
  addEventListener("pagehide", (event) => event.persisted || discard(), { signal });

  async function useFile(chosen, sheetName, exampleOf) {
    const mine = discard();
    fill(described, el("p", {}, "Reading…"));
    fill(dataAlert.element);
    showMapping();
    try {
      const uploaded = await upload(chosen, sheetName);
      if (mine !== turn) return void erase(`datasets/${uploaded.id}`).catch(() => {});
      dataset = uploaded;
    } catch (error) {
      if (mine !== turn) return;
      fill(described);
      return void dataAlert.run(() => Promise.reject(error));
    }
    name.value = chosen.name.replace(/\.\w+$/, "");
    fill(described, describe(dataset));
    if (exampleOf) radios[families.indexOf(exampleOf)].checked = true;
    showMapping(exampleOf?.example.fit.model);
  }

  function uploadChosen() {
    const [chosen] = file.files;
    if (!chosen) return;
    sheetField.hidden = !/\.xlsx$/i.test(chosen.name);
    useFile(chosen, sheetField.hidden ? "" : sheet.value.trim());
  }

  function useExample(family) {
    file.value = "";
    sheetField.hidden = true;
    const rows = JSON.stringify(family.example.fit.data.rows);
    useFile(new File([rows], `Simulated ${words(family.name).toLowerCase()} study.json`), "", family);
  }

  function showMapping(example) {
    const family = families[radios.findIndex((radio) => radio.checked)];
    if (!dataset || !family)
      return fill(mapping, el("p", { class: "muted" }, "First choose a file and a family."));
    const form = modelForm(
      family,
      dataset.columns.map((column) => column.name),
      example,
    );
    async function start() {
      const request = {
        name: name.value.trim() || null,
        data: { dataset: dataset.id },
        ...(await form.read()),
      };
      const job = await post("fits", request);
      dataset = null;
      location.hash = `#/fits/${job.id}`;
    }
    const ending = el(
      "div",
      { class: "ending" },
      field("Name of the fit", name),
      submitButton("Fit the model"),
    );
    fill(fitAlert.element);
    fill(mapping, fitAlert.form(start, form.element, ending, fitAlert.element));
  }

  sheetField.hidden = true;
  showMapping();
  const examples = families.map((family) =>
    el("button", { type: "button", class: "quiet", onclick: () => useExample(family) }, words(family.name)),
  );
  const choices = families.map((family, index) =>
    el("label", {}, radios[index], el("strong", {}, words(family.name)), el("small", {}, family.summary)),
  );
  return [
    el("h1", {}, "New fit"),
    card(
      "1. Data",
      field("Data file", file, "CSV, TSV, Excel, Parquet or JSON, with a row for each visit or patient."),
      sheetField,
      el("p", { class: "row muted" }, "Or try a simulated study:", examples),
      dataAlert.element,
      described,
    ),
    card("2. Family", el("div", { class: "choices", role: "radiogroup", "aria-label": "Family" }, choices)),
    card("3. Columns and options", mapping),
  ];
}

function describe(dataset) {
  const dropped = dataset.dropped
    .map((each) => ` Left out ${count(each.rows, "row")}: ${each.reason}.`)
    .join("");
  const size = `${count(dataset.rows, "row")} and ${count(dataset.columns.length, "column")}.${dropped}`;
  return el(
    "details",
    { class: "read" },
    el("summary", {}, `Read ${size}`),
    table(dataset.columns, "Columns"),
  );
}
