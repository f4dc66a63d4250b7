// Building the page. Strings only ever become text nodes or attribute values, never markup.

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

let lastId = 0;

export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  const help = hint ? el("small", { id: `${control.id}-hint` }, hint) : null;
  if (help) control.setAttribute("aria-describedby", help.id);
  return el("div", { class: "field" }, el("label", { for: control.id }, label), control, help);
}

export function select(choices, blank) {
  const options = choices.map((choice) => el("option", { value: choice }, String(choice)));
  return el("select", {}, blank == null ? null : el("option", { value: "" }, blank), options);
}

export const card = (title, ...children) => el("section", { class: "card" }, el("h2", {}, title), children);

// Stands where an action's failure is shown. `run` ignores a second press while the first is at work.
export function alertBox() {
  const element = el("div", { role: "alert" });
  let busy = false;
  async function run(action, source) {
    if (busy) return;
    busy = true;
    fill(element);
    source?.setAttribute("aria-busy", "true");
    try {
      await action();
    } catch (error) {
      fill(element, el("p", { class: "notice bad" }, error.message));
      element.scrollIntoView({ block: "nearest" });
    } finally {
      busy = false;
      source?.removeAttribute("aria-busy");
    }
  }
  const button = (label, action) =>
    el("button", { type: "button", onclick: (event) => run(action, event.currentTarget) }, label);
  function form(action, ...children) {
    const onsubmit = (event) => {
      event.preventDefault();
      run(action, event.submitter);
    };
    return el("form", { onsubmit }, children);
  }
  return { element, run, button, form };
}

export const submitButton = (label) => el("button", { type: "submit", class: "primary" }, label);

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
