// A family's form, made from its JSON schema, so that a new family needs no change here.

import { covariatesControl, rolesControl } from "./column-controls.js";
import { el, field } from "./dom.js";
import { isObject, parseObject } from "./format.js";
import { combine, controlFor } from "./schema-controls.js";

export function modelForm(family, columns, example = {}) {
  const root = family.schema;
  const usual = family.example.fit.model;
  const controls = new Map();
  const [main, more] = [[], []];
  for (const [name, schema] of Object.entries(root.properties)) {
    if (["family", "prior_card"].includes(name)) continue;
    const required = root.required.includes(name);
    const control =
      name === "columns"
        ? rolesControl(schema, root, columns, usual.columns)
        : name === "covariates"
          ? covariatesControl(schema, root, columns)
          : controlFor(name, schema, root, required);
    if (!control) continue;
    controls.set(name, control);
    if (!["columns", "covariates"].includes(name))
      (required || name in usual ? main : more).push(control.element);
  }

  const unshown = Object.entries(example).filter(
    ([name, value]) => name !== "family" && !controls.get(name)?.set(value),
  );
  // The JSON may give what a required control asks for.
  const oninput = () => (extra.form.noValidate = Boolean(extra.value.trim()));
  const extra = el("textarea", { rows: 3, spellcheck: "false", oninput });
  extra.value = unshown.length ? JSON.stringify(Object.fromEntries(unshown), null, 1) : "";
  const priorCard = el("input", { type: "file", accept: ".json" });
  const draws = el("input", { type: "number", min: 4 });
  const seed = el("input", { type: "number", min: 0 });
  more.push(
    field("Draws per chain", draws, "Raise it if a fit does not converge."),
    field("Seed", seed, "The same seed gives the same fit."),
  );

  async function read() {
    const model = { family: family.name, ...combine(controls).get() };
    const added = extra.value.trim() ? parseObject(extra.value, "More of the model") : {};
    for (const [name, value] of Object.entries(added)) {
      model[name] = isObject(value) && isObject(model[name]) ? { ...model[name], ...value } : value;
    }
    if (priorCard.files.length) model.prior_card = parseObject(await priorCard.files[0].text(), "The card");
    const number = (input) => (input.value ? input.valueAsNumber : undefined);
    return { model, sampler: { draws: number(draws), seed: number(seed) } };
  }

  const options = el(
    "details",
    { open: unshown.length > 0 },
    el("summary", {}, "More options"),
    el("div", { class: "grid" }, more),
    field("Prior card", priorCard, "Another study’s model card, to borrow strength from."),
    field(
      "More of the model",
      extra,
      "As JSON, for what has no control here, such as “priors”. It overrides them.",
    ),
  );
  const [roles, covariates] = [controls.get("columns"), controls.get("covariates")];
  const withholdTaken = () => [roles, covariates].forEach((control) => control?.withhold(roles.taken()));
  roles.element.addEventListener("change", withholdTaken);
  withholdTaken();
  return {
    element: [roles.element, el("div", { class: "grid wide" }, main), covariates?.element, options],
    read,
  };
}
