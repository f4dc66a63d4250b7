// The report: one HTML file, with no script and nothing to fetch.

import { getPlot } from "./api.js";
import { card, el } from "./dom.js";
import { moment, words } from "./format.js";
import * as show from "./results.js";

const POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

export async function buildReport(fit, family, forecast) {
  const title = show.fitTitle(fit);
  const [first] = Object.keys(fit.result.tables);
  const main = el(
    "main",
    { class: "report" },
    el("div", { class: "title" }, el("h1", {}, title), show.badge(fit)),
    el("p", { class: "muted" }, `${words(fit.family)} · ${moment(fit.created_at)} · ${family.summary}`),
    show.verdict(fit),
    fit.result.data ? card("Data", show.dataAccount(fit.result.data)) : null,
    card("Estimates", show.statistics(fit), show.resultTable(fit, first), show.intervalNote(fit)),
    forecast ? await forecastSection(forecast, fit) : null,
    card("What forecasts assume", show.assumptions(family)),
    card("Plots", await plots(fit)),
    card("How it was made", el("pre", {}, provenance(fit))),
  );
  const style = await (await fetch("static/content.css")).text();
  // Users' text comes in only through `outerHTML`, which escapes it.
  const head = [
    '<!doctype html><html lang="en"><meta charset="utf-8">',
    '<meta name="viewport" content="width=device-width, initial-scale=1">',
    `<meta http-equiv="Content-Security-Policy" content="${POLICY}">`,
    el("title", {}, title).outerHTML,
    `<style>${style}</style>`,
  ];
  return new Blob([...head, main.outerHTML], { type: "text/html" });
}

async function plots(job) {
  const sources = await Promise.all(job.result.plots.map((name) => getPlot(job, name)));
  return sources.map((source, index) => show.plot(job.result.plots[index], source));
}

async function forecastSection({ job, rows }, fit) {
  const tables = Object.keys(job.result.tables).map((name) => [
    el("h3", {}, words(name)),
    show.resultTable(job, name),
  ]);
  return card(
    "Forecast of a new patient",
    show.warnings(job.result.diagnostics, fit.result.diagnostics.warnings),
    el("h3", {}, "As entered"),
    show.table(rows, "The patient as entered"),
    show.dataAccount(job.result.data),
    await plots(job),
    tables,
  );
}

function provenance({ id, request, versions }) {
  const model = { ...request.model, prior_card: request.model.prior_card ? "(left out here)" : undefined };
  const given = Object.entries({ ...model, ...request.sampler, ...versions, fit: id }).filter(
    ([, value]) => value != null,
  );
  return given.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join("\n");
}
