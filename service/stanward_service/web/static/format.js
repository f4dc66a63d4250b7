// Numbers and names as people read and type them.

export function words(name) {
  const spaced = name.replaceAll("_", " ");
  return spaced[0].toUpperCase() + spaced.slice(1);
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const moment = (text) =>
  new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function cell(value, column = "") {
  if (value == null) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return String(value);
  if (column === "rhat") return value.toFixed(3);
  if (column.startsWith("ess_")) return value.toFixed(0);
  if (Number.isInteger(value) || column === "time") return String(Number(value.toPrecision(10)));
  if (Math.abs(value) >= 100) return value.toFixed(1);
  return Math.abs(value) < 0.0001 ? value.toExponential(1) : value.toPrecision(3);
}

export function parseNumbers(text, label) {
  const numbers = text
    .split(/[\s,;]+/)
    .filter(Boolean)
    .map(Number);
  if (!numbers.every(Number.isFinite)) throw new Error(`${label}: give numbers, with commas between them.`);
  return numbers;
}

export function parseObject(text, label) {
  let value;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`${label} is not valid JSON: ${error.message}`);
  }
  if (!isObject(value)) throw new Error(`${label} must be a JSON object.`);
  return value;
}

export const isObject = (value) => value?.constructor === Object;
