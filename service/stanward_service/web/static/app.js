// Chooses the view for the address.

import { forgetKey, hasKey, signIn } from "./api.js";
import { alertBox, card, el, field, fill, submitButton } from "./dom.js";
import { fitList } from "./fit-list.js";
import { fitPage } from "./fit-page.js";
import { newFit } from "./new-fit.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function signInView() {
  const alert = alertBox();
  const key = el("input", { type: "password", required: true, autocomplete: "off" });
  const enter = async () => {
    await signIn(key.value.trim());
    await show();
  };
  const hint =
    "Run “stanward key” on the service’s machine, or ask whoever runs it. This tab keeps it until closed.";
  const form = alert.form(enter, field("API key", key, hint), alert.element, submitButton("Sign in"));
  const lead = el("p", { class: "lead" }, "Fit Bayesian models to patient data, and forecast new patients.");
  return el("div", { class: "narrow" }, el("h1", {}, "Welcome"), lead, card("Your key", form));
}

function chooseView(signal) {
  if (!hasKey()) return signInView();
  if (location.hash === "#/fits") return fitList();
  const id = location.hash.match(/^#\/fits\/(\w+)$/)?.[1];
  return id ? fitPage(id, signal) : newFit(signal);
}

async function show() {
  if (location.hash === "#/sign-out") {
    forgetKey();
    history.replaceState(null, "", "#/");
  }
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const navigation = document.querySelector("nav");
  navigation.hidden = !hasKey();
  for (const link of navigation.children)
    link.ariaCurrent = link.hash === (location.hash || "#/") ? "page" : null;
  let view;
  try {
    view = await chooseView(signal);
  } catch (error) {
    view = [
      el("h1", {}, "That did not work"),
      el("p", { class: "notice bad", role: "alert" }, error.message),
    ];
  }
  if (signal.aborted) return;
  const heading = fill(main, view).querySelector("h1");
  document.title = `${heading.textContent} · Stanward`;
  heading.tabIndex = -1;
  (main.querySelector("[type=password]") ?? heading).focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", show);
show();
