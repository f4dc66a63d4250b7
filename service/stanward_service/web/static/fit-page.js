// One fit: its progress, then its result.

import { ApiError, download, erase, follow, get, getFamilies, isFinished, post } from "./api.js";
import { plotBrowser, tableBrowser } from "./browse.js";
import { alertBox, card, el, fill, save } from "./dom.js";
import { forecastCard } from "./forecast.js";
import { moment, words } from "./format.js";
import { buildReport } from "./report.js";
import { badge, dataAccount, fitTitle, intervalNote, resultTable, statistics, verdict } from "./results.js";

export async function fitPage(id, signal) {
  const [job, families] = await Promise.all([get(`jobs/${id}`), getFamilies()]);
  if (job.kind !== "fit") throw new Error(`This job is not a fit: its kind is ${job.kind}.`);
  const family = families.find((each) => each.name === job.family);
  const status = el("span", { role: "status" }, badge(job));
  const body = el("div");

  function showEnd(ended) {
    fill(status, badge(ended));
    fill(body, ended.status === "succeeded" ? result(ended, family, signal) : failure(ended));
  }

  if (isFinished(job)) showEnd(job);
  else {
    const progress = progressCard(job);
    fill(body, progress.element);
    const onProgress = (current) => {
      if (status.textContent !== words(current.status)) fill(status, badge(current));
      progress.show(current);
    };
    follow(job, signal, onProgress).then(showEnd, (error) => fill(body, problem(error.message)));
  }
  const about = el("p", { class: "muted" }, `${words(job.family)} · ${moment(job.created_at)}`);
  return [el("div", { class: "title" }, el("h1", {}, fitTitle(job)), status), about, body];
}

const problem = (message) => el("p", { class: "notice bad", role: "alert" }, message);

function progressCard(job) {
  const alert = alertBox();
  const bar = el("progress", { max: 1, "aria-label": "Progress of the fit" });
  const stage = el("p");
  const cancel = alert.button("Cancel the fit", () => post(`jobs/${job.id}/cancel`, {}));
  const note = el(
    "p",
    { class: "muted" },
    "You can leave this page. The fit goes on, and is listed under Your fits.",
  );
  function show({ progress, status }) {
    const fraction = progress?.fraction;
    if (fraction) bar.value = fraction;
    else bar.removeAttribute("value");
    fill(stage, words(progress?.stage ?? status), fraction ? `: ${Math.round(100 * fraction)}%` : "…");
  }
  return { element: card("Fitting", stage, bar, note, cancel, alert.element), show };
}

function failure(job) {
  const alert = alertBox();
  const message =
    job.status === "failed" ? `The fit failed. ${new ApiError(job.error).message}` : "The fit was cancelled.";
  return [problem(message), el("p", {}, eraseButton(job, alert)), alert.element];
}

function result(job, family, signal) {
  const forecast = forecastCard(job, family, signal);
  const [first] = Object.keys(job.result.tables);
  const estimates = [statistics(job), resultTable(job, first), intervalNote(job)];
  return [
    verdict(job),
    job.result.data ? card("Data", dataAccount(job.result.data)) : null,
    card("Plots", plotBrowser(job, Boolean(job.result.data && job.request.model.columns.time))),
    forecast.element,
    card("Estimates", estimates),
    card("Tables", tableBrowser(job, family)),
    downloads(job, family, forecast.latest),
  ];
}

function downloads(job, family, latestForecast) {
  const alert = alertBox();
  const file = (label, path, name) =>
    alert.button(label, async () => save(await download(`fits/${job.id}/${path}`), name));
  const report = alert.button("Download the report", async () =>
    save(await buildReport(job, family, latestForecast()), "report.html"),
  );
  report.className = "primary";
  const buttons = [
    report,
    file("Model card", "card", "card.json"),
    file("Draws (NetCDF)", "draws?format=netcdf", "draws.nc"),
    file("Draws (CSV)", "draws?format=csv", "draws.csv"),
    eraseButton(job, alert),
  ];
  const note =
    "The report is one file with the plots, the estimates and your latest forecast. Its plots can show " +
    "patients’ ids and values. The model card holds none, and lets another site use this fit.";
  return card("Take it with you", el("p", {}, note), el("div", { class: "row" }, buttons), alert.element);
}

function eraseButton(job, alert) {
  const button = alert.button("Erase this fit", async () => {
    if (!confirm("Erase this fit and every forecast and evaluation made from it? This cannot be undone."))
      return;
    await erase(`jobs/${job.id}?cascade=true`);
    location.hash = "#/fits";
  });
  button.className = "danger";
  return button;
}
