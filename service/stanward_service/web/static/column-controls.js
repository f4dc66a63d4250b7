// Controls that pick the table's columns. See schema-controls.js for what a control is.

import { el, fill } from "./dom.js";
import { words } from "./format.js";
import {
  alternatives,
  choiceControl,
  choicesOf,
  combine,
  controlFor,
  group,
  hintOf,
} from "./schema-controls.js";

// A model's `columns`: one column or several for each role.
export function rolesControl(schema, root, columns, usual) {
  const [roles] = alternatives(schema, root);
  const controls = new Map();
  for (const [role, each] of Object.entries(roles.properties)) {
    const required = roles.required?.includes(role) ?? false;
    if (alternatives(each, root).some((kind) => kind.type === "array")) {
      controls.set(role, checklist(words(role), hintOf(each), columns));
      continue;
    }
    const control = choiceControl(words(role), each, columns, required);
    if (!required) control.input.options[0].text = "(none)";
    const likely = [usual[role], required ? role : null].filter(Boolean).map((name) => name.toLowerCase());
    control.set(columns.find((column) => likely.includes(column.toLowerCase())));
    controls.set(role, control);
  }
  const elements = [...controls.values()].map((control) => control.element);
  const taken = () => [...controls.values()].map((control) => control.input?.value);
  const withhold = (names) => controls.forEach((control) => control.withhold?.(names));
  return { ...combine(controls), element: el("div", { class: "grid" }, elements), taken, withhold };
}

// A model's `covariates`: each ticked column gets the choices that the schema has for a covariate.
export function covariatesControl(schema, root, columns) {
  const [list] = alternatives(schema, root);
  const { properties } = alternatives(list.items, root).find((kind) => kind.properties);
  const settings = Object.entries(properties).filter(([, each]) => choicesOf(each, root).length);
  const made = new Map();
  const details = el("div", { class: "covariates" });
  const ticks = checklist("Covariates", hintOf(schema), columns, showSettings);

  function settingsOf(column) {
    if (!made.has(column)) {
      const controls = new Map(settings.map(([name, each]) => [name, controlFor(name, each, root)]));
      const elements = [...controls.values()].map((control) => control.element);
      made.set(column, {
        ...combine(controls),
        element: group(column, null, el("div", { class: "row" }, elements)),
      });
    }
    return made.get(column);
  }

  function showSettings() {
    fill(
      details,
      (ticks.get() ?? []).map((column) => settingsOf(column).element),
    );
  }

  ticks.element.append(details);
  return {
    element: ticks.element,
    withhold: ticks.withhold,
    get: () => ticks.get()?.map((column) => ({ column, ...settingsOf(column).get() })),
    set(covariates) {
      const full = covariates.map((each) => (typeof each === "string" ? { column: each } : each));
      const fits = full.every(({ column, ...rest }) => settingsOf(column).set(rest));
      return fits && ticks.set(full.map((each) => each.column));
    },
  };
}

function checklist(label, hint, columns, onchange = () => {}) {
  const boxes = columns.map(() => el("input", { type: "checkbox", onchange }));
  const ticks = columns.map((column, index) => el("label", {}, boxes[index], el("span", {}, column)));
  function toggleAll() {
    const offered = boxes.filter((_, index) => !ticks[index].hidden);
    const checked = !offered.every((box) => box.checked);
    for (const box of offered) box.checked = checked;
    onchange();
  }
  const all = el("button", { type: "button", class: "quiet", onclick: toggleAll }, "All or none");
  return {
    element: group(label, hint, el("div", { class: "ticks" }, ticks, all)),
    // Hides the columns that have another role.
    withhold(names) {
      ticks.forEach((tick, index) => (tick.hidden = names.includes(columns[index])));
      onchange();
    },
    get() {
      const ticked = columns.filter((_, index) => boxes[index].checked && !ticks[index].hidden);
      return ticked.length ? ticked : undefined;
    },
    set(names) {
      boxes.forEach((box, index) => (box.checked = names.includes(columns[index])));
      onchange();
      return names.every((name) => columns.includes(name));
    },
  };
}
