// Calls to the public API. The key lasts as long as the tab, and never goes in a URL.

const KEY = "stanward-key";
let families;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const forgetKey = () => sessionStorage.removeItem(KEY);

export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Error("An API key has no spaces or accents. Copy it again.");
  families = (await (await send("families", {}, key)).json()).families;
  sessionStorage.setItem(KEY, key);
}

export class ApiError extends Error {
  constructor(problem, status) {
    const detail = problem.detail ?? problem.title ?? `The service answered with status ${status}.`;
    const more = (problem.errors ?? []).filter((fault) => !detail.includes(fault.detail));
    super([detail, ...more.map((fault) => `${fault.pointer}: ${fault.detail}`)].join("\n"));
    this.status = status;
    this.problem = problem;
  }
}

async function send(path, options = {}, key = null) {
  const headers = { Authorization: `Bearer ${key ?? sessionStorage.getItem(KEY)}`, ...options.headers };
  let reply;
  try {
    reply = await fetch(`v1/${path}`, { ...options, headers });
  } catch {
    const hint =
      options.body instanceof File ? " If the file has changed since you chose it, choose it again." : "";
    throw new ApiError({ detail: `The service did not answer.${hint}` }, 503);
  }
  if (reply.ok) return reply;
  if (reply.status === 401 && key === null) {
    forgetKey();
    dispatchEvent(new HashChangeEvent("hashchange"));
  }
  throw new ApiError(await reply.json().catch(() => ({})), reply.status);
}

export const get = async (path, options) => (await send(path, options)).json();
export const erase = (path) => get(path, { method: "DELETE", keepalive: true });
export const download = async (path) => (await send(path)).blob();

export const post = (path, body) =>
  get(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

// An inline dataset is erased with the last job that uses it.
export function upload(file, sheet) {
  const query = new URLSearchParams({ name: file.name, inline: true, ...(sheet ? { sheet } : {}) });
  const headers = { "Content-Type": "application/octet-stream" };
  return get(`datasets?${query}`, { method: "POST", body: file, headers });
}

export async function getFamilies() {
  families ??= (await get("families")).families;
  return families;
}

export const isFinished = (job) => !["queued", "running"].includes(job.status);

// Polls until the job ends or `signal` aborts. The job outlives a restart of the service, so this does too.
export async function follow(job, signal, onProgress = () => {}) {
  while (!isFinished(job)) {
    signal.throwIfAborted();
    onProgress(job);
    try {
      job = await get(`jobs/${job.id}`, { headers: { Prefer: "wait=1" }, signal });
    } catch (error) {
      if (!(error.status > 500)) throw error;
      job = { ...job, progress: { stage: "waiting for the service to answer" } };
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
  return job;
}

export const plotPath = (job, file, patients) =>
  `jobs/${job.id}/plots/${file}?${new URLSearchParams(patients.map((patient) => ["patient", patient]))}`;

// As a data URL, which a report can hold. In an <img>, an SVG can run nothing.
export async function getPlot(job, name, patients = []) {
  const svg = await (await send(plotPath(job, `${name}.svg`, patients))).text();
  return `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svg)}`;
}
