// The inputs for one new patient, made from the fit's own columns.

import { get } from "./api.js";
import { el, field, select } from "./dom.js";
import { group } from "./schema-controls.js";

const PATIENT = "New patient";
const FIRST_VISITS = 3;

export async function patientForm(fit) {
  const { model } = fit.request;
  const { patient, time, outcome, origin } = model.columns;
  const categories = await categoriesOf(fit);
  const visits = time && !model.wide ? visitList(time, outcome) : null;
  const fields = el("div", { class: "grid short" });
  const inputs = new Map();

  // Adds an input for a column, and returns it. False if the form has that column already.
  function ask(name) {
    if (!name || inputs.has(name) || [patient, time, outcome].includes(name)) return false;
    const own = categories.filter((row) => row.column.toLowerCase() === name.toLowerCase());
    const choices = own.map((row) => row.category);
    const input = own.length
      ? select(choices, "(unknown)")
      : el("input", { type: "text", autocomplete: "off" });
    inputs.set(name, input);
    fields.append(field(name, input));
    return input;
  }

  const covariates = (model.covariates ?? []).map((each) => each.column ?? each);
  const lists = Object.values(model.columns).filter(Array.isArray).flat();
  [origin, ...lists, ...covariates, ...Object.keys(model.wide ?? {})].forEach(ask);

  // Cells go as typed: the service reads them as it reads a file's.
  function rows() {
    const own = Object.fromEntries([...inputs].map(([name, input]) => [name, input.value.trim() || null]));
    const base = patient ? { ...own, [patient]: PATIENT } : own;
    const history = visits?.rows() ?? [];
    return history.length ? history.map((visit) => ({ ...base, ...visit })) : [base];
  }

  return {
    element: [fields, visits?.element],
    hasTimes: Boolean(time),
    rows,
    ask,
  };
}

async function categoriesOf(fit) {
  const first = fit.result.tables.categories;
  if (!first?.next) return first?.rows ?? [];
  return (await get(`jobs/${fit.id}/tables/categories?limit=10000`)).rows;
}

function visitList(time, outcome) {
  const columns = [time, outcome];
  const body = el("tbody");
  function add() {
    const number = body.children.length + 1;
    const inputs = columns.map((name) =>
      el("input", { type: "text", autocomplete: "off", "aria-label": `${name}, visit ${number}` }),
    );
    body.append(
      el(
        "tr",
        {},
        inputs.map((input) => el("td", {}, input)),
      ),
    );
    return inputs[0];
  }
  while (body.children.length < FIRST_VISITS) add();
  const head = el(
    "thead",
    {},
    el(
      "tr",
      {},
      columns.map((name) => el("th", { scope: "col" }, name)),
    ),
  );
  const more = el("button", { type: "button", class: "quiet", onclick: () => add().focus() }, "Add a visit");
  return {
    element: group(
      "Visits so far",
      "Leave them empty for a patient not yet seen.",
      el("table", { class: "visits" }, head, body),
      more,
    ),
    rows() {
      const typed = [...body.children].map((row) =>
        [...row.querySelectorAll("input")].map((input) => input.value.trim() || null),
      );
      return typed
        .filter((cells) => cells.some(Boolean))
        .map((cells) => ({ [time]: cells[0], [outcome]: cells[1] }));
    },
  };
}
