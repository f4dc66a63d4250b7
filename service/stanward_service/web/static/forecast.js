// Typing in a new patient, and seeing the forecast.

import { ApiError, follow, post } from "./api.js";
import { plotBrowser, tableBrowser } from "./browse.js";
import { alertBox, card, el, field, fill, submitButton } from "./dom.js";
import { parseNumbers } from "./format.js";
import { patientForm } from "./patient-form.js";
import { assumptions, dataNotes, warnings } from "./results.js";

export function forecastCard(fit, family, signal) {
  const alert = alertBox();
  const [entry, output] = [el("div"), el("div", { class: "forecast" })];
  const times = el("input", { type: "text", autocomplete: "off" });
  const thresholds = el("input", { type: "text", autocomplete: "off" });
  const despite = el("input", { type: "checkbox", required: true });
  const { diagnostics } = fit.result;
  let latest = null;
  let edits = 0;

  async function forecast(patient) {
    // A forecast must never stand beside inputs that it was not made from.
    const asked = clear();
    const rows = patient.rows();
    const request = { data: { rows }, allow_unconverged: despite.checked };
    if (patient.hasTimes) {
      request.times = parseNumbers(times.value, "Times to forecast");
      request.thresholds = parseNumbers(thresholds.value, "Thresholds");
    }
    const started = await post(`fits/${fit.id}/predictions`, request).catch((error) => {
      // A model can name columns in options that only its family understands.
      const added = patient.ask(error.problem?.column);
      if (!added) throw error;
      added.focus();
      throw new Error(`This model also needs “${error.problem.column}”. Fill it in above.`);
    });
    const job = await follow(started, signal);
    if (asked !== edits) return;
    if (job.status !== "succeeded")
      throw new ApiError(job.error ?? { detail: "The forecast was cancelled." });
    latest = { job, rows };
    const heading = el("h3", { tabindex: -1 }, "Forecast");
    fill(
      output,
      heading,
      warnings(job.result.diagnostics, diagnostics.warnings),
      dataNotes(job.result.data),
      plotBrowser(job),
      tableBrowser(job, family, Object.keys(job.result.tables)[0]),
      el("details", {}, el("summary", {}, "What it assumes"), assumptions(family)),
    );
    heading.focus();
  }

  function clear() {
    latest = null;
    fill(output);
    return ++edits;
  }

  alert.run(async () => {
    const patient = await patientForm(fit);
    const asked = [
      field("Times to forecast", times, "On the visits’ scale, with commas between."),
      field("Thresholds", thresholds, "Optional: values to give the chance of passing."),
    ];
    const form = alert.form(
      () => forecast(patient),
      patient.element,
      patient.hasTimes ? el("div", { class: "grid" }, asked) : null,
      diagnostics.converged
        ? null
        : el("label", { class: "notice bad" }, despite, " Forecast although the fit did not converge"),
      submitButton("Forecast"),
    );
    form.addEventListener("input", clear);
    fill(entry, form);
  });
  const element = card(
    "Forecast a new patient",
    el("div", { class: "split" }, el("div", {}, entry, alert.element), output),
  );
  return { element, latest: () => latest };
}
