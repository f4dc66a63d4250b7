// Form controls made from JSON Schema. Each has `element`, `get()` (undefined when left alone) and
// `set(value)`, which is false if the control cannot hold that value.

import { el, field, select } from "./dom.js";
import { isObject, parseNumbers, words } from "./format.js";

// The plain schemas that a property may match, with references followed and null left out.
export function alternatives(schema, root) {
  if (schema.$ref) return alternatives(root.$defs[schema.$ref.split("/").pop()], root);
  const union = schema.anyOf ?? schema.oneOf;
  if (union) return union.flatMap((each) => alternatives(each, root));
  return schema.type === "null" ? [] : [schema];
}

export const hintOf = (schema) => schema.description?.replace(/`([^`]*)`/g, "“$1”").replace(/\s+/g, " ");
export const choicesOf = (schema, root) =>
  alternatives(schema, root).flatMap((each) => each.enum ?? (each.const === undefined ? [] : [each.const]));

const isNumber = (schema) => ["number", "integer"].includes(schema.type);

function isNumberList(schema, root) {
  const items = schema.prefixItems ?? [schema.items ?? {}];
  return schema.type === "array" && items.every((item) => alternatives(item, root).some(isNumber));
}

// Null where the property is too rich for one control: it can still be given as JSON.
export function controlFor(name, schema, root, required = false) {
  const kinds = alternatives(schema, root);
  const choices = kinds.some((kind) => kind.type === "boolean") ? [true, false] : choicesOf(schema, root);
  const label = words(name);
  if (choices.length) return choiceControl(label, schema, choices, required);
  const takes = { number: kinds.some(isNumber), list: kinds.some((kind) => isNumberList(kind, root)) };
  if (takes.number || takes.list) return numberControl(label, schema, takes, required);
  const object = kinds.find((kind) => kind.properties);
  return object ? groupControl(label, object, root) : null;
}

export function choiceControl(label, schema, choices, required) {
  const shown = choices.map((choice) =>
    typeof choice === "boolean" ? (choice ? "yes" : "no") : String(choice),
  );
  const standard = choices.indexOf(schema.default);
  const input = select(shown, standard < 0 ? (required ? "Choose…" : "(default)") : null);
  input.required = required;
  input.value = shown[standard] ?? "";
  return {
    element: field(label, input, hintOf(schema)),
    input,
    get: () => (input.value === shown[standard] ? undefined : choices[shown.indexOf(input.value)]),
    set(value) {
      if (choices.includes(value)) input.value = shown[choices.indexOf(value)];
      return choices.includes(value);
    },
  };
}

function numberControl(label, schema, takes, required) {
  const placeholder = [schema.default ?? []].flat().join(", ");
  const input = el("input", { type: takes.list ? "text" : "number", step: "any", required, placeholder });
  const hint = [hintOf(schema), takes.list ? "Put commas between numbers." : null].filter(Boolean).join(" ");
  return {
    element: field(label, input, hint),
    get() {
      const numbers = parseNumbers(input.value, label);
      return numbers.length > 1 || (numbers.length && !takes.number) ? numbers : numbers[0];
    },
    set(value) {
      const fits = [value].flat().every((each) => typeof each === "number");
      if (fits) input.value = [value].flat().join(", ");
      return fits;
    },
  };
}

function groupControl(label, schema, root) {
  const parts = Object.entries(schema.properties).map(([name, each]) => [name, controlFor(name, each, root)]);
  const controls = new Map(parts.filter(([, control]) => control));
  if (!controls.size || (schema.required ?? []).some((name) => !controls.has(name))) return null;
  const elements = [...controls.values()].map((control) => control.element);
  return {
    ...combine(controls),
    element: group(label, hintOf(schema), el("div", { class: "grid" }, elements)),
  };
}

export const group = (label, hint, ...children) =>
  el("fieldset", {}, el("legend", {}, label), hint ? el("small", {}, hint) : null, children);

// The getter and setter of an object whose fields are these controls.
export function combine(controls) {
  return {
    get() {
      const given = [...controls].map(([name, control]) => [name, control.get()]);
      const kept = given.filter(([, value]) => value !== undefined);
      return kept.length ? Object.fromEntries(kept) : undefined;
    },
    set: (value) =>
      isObject(value) && Object.entries(value).every(([name, each]) => controls.get(name)?.set(each)),
  };
}
