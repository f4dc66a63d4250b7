// A job's result in plain words and tables. The page and the report both use these, so none has a handler.

import { el } from "./dom.js";
import { cell, count, words } from "./format.js";

export const fitTitle = (job) => job.name ?? `Fit ${job.id.slice(0, 8)}`;

export function badge(job) {
  const converged = job.converged ?? job.result?.diagnostics.converged;
  const [tone, text] =
    job.status !== "succeeded"
      ? [job.status === "failed" ? "bad" : "", words(job.status)]
      : converged
        ? ["good", "Converged"]
        : ["bad", "Not converged"];
  return el("span", { class: `badge ${tone}` }, text);
}

export function table(rows, label) {
  if (!rows.length) return el("p", { class: "muted" }, "No rows.");
  const columns = Object.keys(rows[0]);
  const kinds = columns.map((name) => (rows.some((row) => typeof row[name] === "number") ? "number" : null));
  const head = columns.map((name, index) => el("th", { scope: "col", class: kinds[index] }, name));
  const line = (row) =>
    el(
      "tr",
      {},
      columns.map((name, index) => el("td", { class: kinds[index] }, cell(row[name], name))),
    );
  const element = el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows.map(line)));
  return scroller(label, element, "table");
}

// Focusable, so that the keyboard can scroll it.
const scroller = (label, content, kind) =>
  el("div", { class: `scroll ${kind}`, tabindex: 0, role: "group", "aria-label": label }, content);

export const plot = (name, source) =>
  scroller(
    `Plot: ${words(name)}`,
    el("img", { src: source, alt: `${words(name)} plot. The tables hold its numbers.` }),
    "plot",
  );

export function resultTable(job, name) {
  const { rows, total } = job.result.tables[name];
  const part = `The first ${rows.length} of ${count(total, "row")}. The CSV file has them all.`;
  return [table(rows, `Table: ${words(name)}`), rows.length < total ? el("small", {}, part) : null];
}

export function intervalNote(job) {
  const level = job.request?.level ?? job.request?.sampler?.level ?? 0.95;
  return el("small", {}, `“lower” and “upper” span a ${+(100 * level).toFixed(3)}% interval.`);
}

export const list = (items) =>
  items.length
    ? el(
        "ul",
        {},
        items.map((item) => el("li", {}, item)),
      )
    : null;

export function warnings(diagnostics, besides = []) {
  const shown = diagnostics.warnings.filter((warning) => !besides.includes(warning));
  return shown.length
    ? el("div", { class: "notice warn" }, el("strong", {}, "Take note"), list(shown))
    : null;
}

export function verdict(job) {
  const { diagnostics } = job.result;
  if (!diagnostics.converged) {
    const headline = el(
      "strong",
      {},
      "This fit did not converge. Do not rely on its numbers, plots or forecasts.",
    );
    return el("div", { class: "notice bad" }, headline, list(diagnostics.warnings));
  }
  const { max_rhat: rhat, min_ess_bulk: bulk, min_ess_tail: tail, divergences, pareto_k: k } = diagnostics;
  // A mode can converge while its intervals fail their check. A warning then says so.
  const isRough = diagnostics.method === "map" && !(k != null && k < 0.5 && bulk >= 1000);
  const ess = isRough || bulk == null ? null : Math.min(bulk, tail ?? bulk);
  const reasons = [
    rhat == null ? null : `Independent runs agree (R-hat at most ${rhat.toFixed(3)}).`,
    ess == null ? null : `Each estimate rests on at least ${count(Math.floor(ess), "effective draw")}.`,
    divergences === 0 ? "No draw diverged." : null,
    k == null || isRough ? null : `The approximation is close (Pareto k ${k.toFixed(2)}).`,
    "This vouches for the computation, not for the choice of model.",
  ];
  const headline = el("strong", {}, "The fit converged. ");
  const priorOnly = el(
    "p",
    { class: "notice warn" },
    "This fit ignored the outcomes. It shows what the priors imply.",
  );
  return [
    el("p", { class: "notice good" }, headline, reasons.filter(Boolean).join(" ")),
    job.request?.sampler?.prior_only ? priorOnly : null,
    warnings(diagnostics),
  ];
}

// What was left out or filled in.
export function dataNotes({ dropped, changes }) {
  const change = (each) =>
    `${each.column ? `${each.column}: ` : ""}${each.change}${each.count == null ? "" : ` (${each.count})`}`;
  const left = dropped.map((each) => `Left out ${count(each.rows, "row")}: ${each.reason}`);
  return el("div", { class: "account" }, list([...left, ...changes.map(change)]));
}

export function dataAccount(data) {
  if (!data) return null;
  const rows = `${data.rows_used.toLocaleString("en")} of ${count(data.rows_read, "row")}`;
  const origin = data.time_origin ? ` Time origin: ${data.time_origin}.` : "";
  return [el("p", {}, `Used ${rows}, from ${count(data.patients, "patient")}.${origin}`), dataNotes(data)];
}

export function statistics(job) {
  const entries = Object.entries(job.result.statistics).filter(([, value]) => value != null);
  const pairs = entries.map(([name, value]) =>
    el("div", {}, el("dt", {}, name.replaceAll("_", " ")), el("dd", {}, cell(value))),
  );
  return pairs.length ? el("dl", { class: "statistics" }, pairs) : null;
}

export const assumptions = (family) =>
  list([
    "The patient is like those in the study, and is measured in the same way and units.",
    ...family.assumptions,
  ]);
