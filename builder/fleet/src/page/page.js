// @ts-check
"use strict";

/**
 * @typedef {{name: string, state: string, waiting_for?: string}} Step
 * @typedef {{generation: number, serial: number, bundle: ?string, fetcher: string, error?: string, hold?: string,
 *   cause?: string, drift?: string[], facts?: Record<string, unknown>, scopes: {steps?: Step[]}[]}} Report
 * @typedef {{name: string, state: string, note?: string, output?: string, environments: string[], roles: string[], wanted: string,
 *   last_seen: ?number, report: ?Report, instances?: {instance: string, state: string, last_seen: number}[]}} Host
 * @typedef {{serial: number, time: number, action: string, to?: number, host?: string, wave?: number, sizes?: number[],
 *   hosts_changed: number, source: ?{commit: string, subject: string}}} Release
 * @typedef {{fleet: string, time: number, serial: ?number, expires: ?number, warning: ?string, hosts: Host[],
 *   summary: Record<string, number>, ignored: Record<string, number>, history: Release[],
 *   failures: {error: string, hosts: string[]}[]}} Status
 */

const ROWS_AT_A_TIME = 100;
const MAX_FAILURES = 8;
const RELOAD_MILLISECONDS = 15000;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const search = /** @type {HTMLInputElement} */ (byId("search"));
const detail = /** @type {HTMLDialogElement} */ (byId("detail"));

/** @type {Status} */
let fleet = JSON.parse(byId("data").textContent ?? "");
const chosen = { state: "", environments: "", roles: "" };
let rows = ROWS_AT_A_TIME;
let unreachable = false;

/**
 * Strings become text nodes, so nothing that a host says is ever markup.
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {number} count */
const figure = (count) => count.toLocaleString("en");
/** @param {number} count */
const hostCount = (count) => `${figure(count)} ${count === 1 ? "host" : "hosts"}`;
/** @param {string} state */
const stateLabel = (state, text = state) => make("span", `state ${state}`, text);
/** @param {(Node | string)[]} cells */
const row = (cells) => make("tr", "", ...cells.map((cell) => make("td", "", cell)));

/** @param {number} seconds */
function roughly(seconds) {
  if (seconds < 120) return `${Math.max(seconds, 0)}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86400)}d`;
}

/** @param {?number} time */
const ago = (time) => (time === null ? "never" : `${roughly(fleet.time - time)} ago`);

/** @param {Host[]} hosts */
function segments(hosts) {
  return Object.keys(fleet.summary).reverse().flatMap((state) => {
    const count = hosts.filter((host) => host.state === state).length;
    const segment = make("span", state);
    segment.style.flexGrow = String(count);
    segment.title = `${figure(count)} ${state}`;
    return count ? [segment] : [];
  });
}

/**
 * @param {keyof typeof chosen} filter
 * @param {string} value
 * @param {...(Node | string)} children
 */
function filterButton(filter, value, ...children) {
  const button = make("button", "", ...children);
  button.dataset[filter] = value;
  button.addEventListener("click", () => {
    chosen[filter] = chosen[filter] === value ? "" : value;
    rows = ROWS_AT_A_TIME;
    drawHosts();
  });
  return button;
}

/** @param {Release} release */
function describe(release) {
  if (release.action === "wave") return `wave ${release.wave} of ${release.sizes?.length}`;
  if (release.action === "revert") return `revert to ${release.to}`;
  return [release.action.replaceAll("-", " "), release.host ?? ""].join(" ").trim();
}

function drawSummary() {
  document.title = `${fleet.fleet} · imprint`;
  byId("fleet").textContent = fleet.fleet;
  const release = fleet.serial === null ? "No release yet" : `Release ${fleet.serial}`;
  byId("release").textContent = `${release} · as of ${new Date(fleet.time * 1000).toUTCString()}`;

  const ignored = Object.entries(fleet.ignored).filter(([, count]) => count).map(([why, count]) => `${count} ${why}`);
  const notices = [
    unreachable && "The server does not answer, so this page is out of date.",
    fleet.warning,
    ignored.length > 0 && `Ignored check-ins: ${ignored.join(", ")}`,
  ];
  byId("notices").replaceChildren(...notices.flatMap((notice) => (notice ? [make("p", "", notice)] : [])));

  byId("progress").replaceChildren(make("b", "", figure(fleet.summary.current)), ` of ${hostCount(fleet.hosts.length)} current`);
  byId("bar").replaceChildren(...segments(fleet.hosts));
  byId("states").replaceChildren(...Object.entries(fleet.summary).reverse().map(([state, count]) => {
    const button = filterButton("state", state, stateLabel(state, `${figure(count)} ${state}`));
    button.toggleAttribute("disabled", count === 0 && chosen.state !== state);
    return button;
  }));
}

function drawRollout() {
  const { sizes = [], wave = 0 } = fleet.history.at(-1) ?? {};
  byId("rollout").hidden = sizes.length === 0;
  byId("waves").replaceChildren(...sizes.map((size, index) => {
    const [style, stage] = index + 1 < wave ? ["current", "passed"] : index + 1 === wave ? ["behind", "published"] : ["silenced", "to come"];
    const cell = make("div", style, make("div", "bar", make("span", "")), make("b", "", `Wave ${index + 1}`), ` · ${hostCount(size)} · ${stage}`);
    cell.style.flexGrow = String(size);
    return cell;
  }));
}

/** @param {"environments" | "roles"} kind */
function drawGroups(kind) {
  /** @type {Map<string, Host[]>} */
  const groups = new Map();
  for (const host of fleet.hosts) {
    for (const name of host[kind]) groups.get(name)?.push(host) ?? groups.set(name, [host]);
  }
  const sorted = [...groups].sort(([a], [b]) => a.localeCompare(b));
  byId(kind).replaceChildren(...sorted.map(([name, hosts]) =>
    filterButton(kind, name, name, make("span", "bar", ...segments(hosts)), make("span", "quiet", figure(hosts.length)))));
}

function drawFailures() {
  byId("failures-section").hidden = fleet.failures.length === 0;
  byId("failures").replaceChildren(...fleet.failures.slice(0, MAX_FAILURES).map(({ error, hosts }) =>
    row([stateLabel("failed", hostCount(hosts.length)), error])));
}

function drawHistory() {
  byId("history").replaceChildren(...fleet.history.toReversed().map((release) => make("li", "",
    make("b", "", describe(release)), ` · ${hostCount(release.hosts_changed)} changed`,
    make("p", "", release.source ? `${release.source.commit.slice(0, 8)} ${release.source.subject}` : ""),
    make("p", "quiet", `${release.serial} · ${ago(release.time)}`))));
}

function drawHosts() {
  for (const [filter, value] of Object.entries(chosen)) {
    for (const button of document.querySelectorAll(`button[data-${filter}]`)) {
      button.setAttribute("aria-pressed", String(button.getAttribute(`data-${filter}`) === value));
    }
  }
  const words = search.value.toLowerCase().split(/\s+/);
  const matching = fleet.hosts.filter((host) => {
    const text = [host.name, host.state, host.note, ...host.environments, ...host.roles].join(" ").toLowerCase();
    return words.every((word) => text.includes(word))
      && (!chosen.state || host.state === chosen.state)
      && (!chosen.environments || host.environments.includes(chosen.environments))
      && (!chosen.roles || host.roles.includes(chosen.roles));
  });
  const worstFirst = Object.keys(fleet.summary).flatMap((state) => matching.filter((host) => host.state === state));
  byId("hosts").replaceChildren(...worstFirst.slice(0, rows).map((host) => {
    const link = make("a", "", host.name);
    link.setAttribute("href", `#${encodeURIComponent(host.name)}`);
    const { state, environments, roles, last_seen, note } = host;
    return row([link, stateLabel(state), environments.join(", "), roles.join(", "), ago(last_seen), note ?? ""]);
  }));
  byId("shown").textContent = `Showing ${figure(Math.min(rows, matching.length))} of ${hostCount(matching.length)}`;
  byId("more").hidden = rows >= matching.length;
}

function drawDetail() {
  const host = fleet.hosts.find((host) => `#${encodeURIComponent(host.name)}` === location.hash);
  if (!host) return detail.close();
  const report = host.report;
  const steps = report?.scopes.flatMap((scope) => scope.steps ?? []);
  const fields = {
    State: stateLabel(host.state),
    Note: host.note,
    Cause: report?.cause?.replaceAll("_", " "),
    Output: host.output,
    Seen: ago(host.last_seen),
    Environments: host.environments.join(", "),
    Roles: host.roles.join(", "),
    Generation: report?.generation.toString(),
    Release: report?.serial.toString(),
    "Has bundle": report?.bundle?.slice(0, 12),
    "Should have": host.wanted.slice(0, 12),
    Fetcher: report?.fetcher,
    Hold: report?.hold,
    Drift: report?.drift?.join("\n"),
    Steps: steps?.map((step) => `${step.name}: ${step.state}${step.waiting_for ? `, waits for ${step.waiting_for}` : ""}`).join("\n"),
    Machines: host.instances?.map((it) => `${it.instance}: ${it.state}, ${ago(it.last_seen)}`).join("\n"),
    Facts: Object.entries(report?.facts ?? {}).map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join("\n"),
  };
  byId("detail-name").textContent = host.name;
  byId("detail-fields").replaceChildren(...Object.entries(fields).flatMap(([name, value]) =>
    (value ? [make("dt", "", name), make("dd", "", value)] : [])));
  if (!detail.open) detail.showModal();
}

function draw() {
  drawSummary();
  drawRollout();
  drawGroups("environments");
  drawGroups("roles");
  drawFailures();
  drawHistory();
  drawHosts();
  drawDetail();
}

async function reload() {
  try {
    // A URL that carries a password may not be fetched, and `origin` leaves it out.
    fleet = await (await fetch(new URL("status.json", location.origin + location.pathname))).json();
    unreachable = false;
  } catch {
    unreachable = true;
  }
  draw();
  setTimeout(reload, RELOAD_MILLISECONDS);
}

search.addEventListener("input", drawHosts);
byId("more").addEventListener("click", () => {
  rows += ROWS_AT_A_TIME;
  drawHosts();
});
addEventListener("hashchange", drawDetail);
detail.addEventListener("close", () => history.replaceState(null, "", location.href.split("#")[0]));
draw();
if (document.documentElement.dataset.live === "true") setTimeout(reload, RELOAD_MILLISECONDS);
