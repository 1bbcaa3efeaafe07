// The dialog in which a person sees what an action will change, and confirms it with a reason.

/** @import { Action, Child, Reference } from "./types.js" */

import { byId, el, update } from "./dom.js";
import { list, part, post } from "./feed.js";
import { titleOf } from "./widgets.js";

/** @typedef {Reference & { action: Action }} Request */

const WAITS = ["Bakes", "Freezes", "Approvals", "Gates", "Steps"];
/** Each preview reads the rollout from the hub, so previews wait for a pause in the typing. */
const DEBOUNCE_MS = 300;

/**
 * The fields of the actions that need more than a reason.
 * @param {Action} action
 * @returns {Child}
 */
function choicesFor({ verb, skip }) {
  if (verb === "expedite") {
    const boxes = WAITS.map((wait) =>
      el(
        "label",
        {},
        el("input", { type: "checkbox", name: "skip", value: wait, checked: skip?.includes(wait) }),
        ` ${wait}`,
      ),
    );
    return el("fieldset", {}, el("legend", {}, "Do not wait for"), boxes);
  }
  if (verb !== "skip") return null;
  const clusters = (part("detail")?.stages ?? []).flatMap((_, index) => list(`items/${index}`));
  return [
    el(
      "label",
      {},
      "Cluster",
      el("input", { name: "cluster", list: "dialog-clusters", required: true, autocomplete: "off" }),
    ),
    el(
      "datalist",
      { id: "dialog-clusters" },
      clusters.map(({ name }) => el("option", { value: name })),
    ),
  ];
}

/**
 * @param {Action} action
 * @param {FormData} fields
 * @returns {Action | string} the whole action, or what it lacks
 */
function withChoices(action, fields) {
  if (action.verb === "expedite") {
    const skip = fields.getAll("skip").map(String);
    return skip.length > 0 ? { ...action, skip } : "Choose what not to wait for.";
  }
  const cluster = String(fields.get("cluster") ?? "").trim();
  if (action.verb === "skip") return cluster ? { ...action, cluster } : "Name the cluster.";
  return action;
}

/**
 * @param {string} label
 * @param {Request} request
 * @param {(outcome: string) => void} onDone shows the outcome once the dialog has closed
 * @returns {void}
 */
export function openActionDialog(label, request, onDone) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const preview = el("p", { id: "preview", class: "message", "aria-live": "polite" });
  const confirm = el("button", { type: "submit", id: "confirm", class: "primary", disabled: true }, label);
  const cancel = el("button", { type: "button" }, "Cancel");
  const form = /** @type {HTMLFormElement} */ (
    el(
      "form",
      {},
      el("h2", { id: "dialog-title" }, `${label}: ${titleOf(request)}`),
      choicesFor(request.action),
      preview,
      el("label", {}, "Reason", el("input", { name: "reason", required: true, maxlength: 256, autocomplete: "off" })),
      el("div", { class: "actions" }, confirm, cancel),
    )
  );
  /** @type {{ action: Action, outcome: string } | undefined} */
  let previewed;
  let latestPreview = 0;

  /** @type {(text: Child, isFailure?: boolean) => void} */
  const show = (text, isFailure = false) => {
    preview.classList.toggle("failure", isFailure);
    update(preview, text);
  };
  /** @type {(error: unknown) => void} */
  const showError = (error) => show(error instanceof Error ? error.message : String(error), true);

  /** @returns {Promise<void>} */
  async function showPreview() {
    const thisPreview = ++latestPreview;
    const action = withChoices(request.action, new FormData(form));
    previewed = undefined;
    confirm.toggleAttribute("disabled", true);
    if (typeof action === "string") return show(action);
    show("Checking what this would change…");
    await new Promise((resolve) => setTimeout(resolve, thisPreview > 1 ? DEBOUNCE_MS : 0));
    if (thisPreview !== latestPreview) return;
    try {
      /** @type {string} */
      const outcome = await (await post("action", { ...request, action })).json();
      if (thisPreview !== latestPreview) return;
      previewed = { action, outcome };
      show([el("strong", {}, "If you confirm: "), `${outcome}.`]);
      confirm.toggleAttribute("disabled", false);
    } catch (error) {
      if (thisPreview === latestPreview) showError(error);
    }
  }

  /** @returns {Promise<void>} */
  async function carryOut() {
    if (!previewed || confirm.hasAttribute("disabled")) return;
    const confirmation = { outcome: previewed.outcome, reason: new FormData(form).get("reason") };
    confirm.toggleAttribute("disabled", true);
    show("Waiting for the operator…");
    update(cancel, "Close");
    try {
      const outcome = await (await post("action", { ...request, action: previewed.action, confirmation })).json();
      if (form.isConnected) dialog.close();
      onDone(`${request.name}: ${outcome}`);
    } catch (error) {
      showError(error);
      if (!dialog.open || !form.isConnected) onDone(`${label} did not work: ${preview.textContent}`);
      confirm.toggleAttribute("disabled", false);
    }
  }

  form.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLInputElement && target.name !== "reason") showPreview();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    carryOut();
  });
  cancel.addEventListener("click", () => dialog.close());
  dialog.replaceChildren(form);
  dialog.showModal();
  showPreview();
}
