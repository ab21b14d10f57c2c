// Loaded before the page paints, so that the theme never flashes.
const root = document.documentElement;
root.dataset.bsTheme = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

const buttons = {
  "[data-toggle-theme]": () => {
    localStorage.theme = root.dataset.bsTheme = root.dataset.bsTheme === "dark" ? "light" : "dark";
  },
  "[data-toggle-menu]": (button) => {
    button.ariaExpanded = button.ariaExpanded !== "true";
  },
  "[data-copy]": async (button) => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  },
  "[data-check-all]": (box) => {
    for (const other of document.getElementsByName(box.dataset.checkAll)) other.checked = box.checked;
  },
};

document.addEventListener("click", (event) => {
  for (const [selector, act] of Object.entries(buttons)) {
    const button = event.target.closest(selector);
    if (button) act(button);
  }
});

// The server carries out a repeated form once. Signing in is the exception: a second click would spend the code again.
const DOUBLE_CLICK_MS = 2000;
let lastSent = {};

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const repeated = lastSent.form === form && lastSent.submitter === submitter && Date.now() - lastSent.at < DOUBLE_CLICK_MS;
  const question = submitter?.dataset.confirm ?? form.dataset.confirm;
  if (repeated || (question && !confirm(question))) return event.preventDefault();
  if (form.method === "post") lastSent = { form, submitter, at: Date.now() };
});

// A field with data-draft keeps its text when another form on its page is sent, until this tab next shows that page.
// It also keeps it when its own form leads to the sign-in page or is refused. Secrets must not have the attribute.
const draftFields = () => [...document.querySelectorAll("[data-draft]")];
const draftsKey = () => `drafts ${document.querySelector("[data-user]").dataset.user} ${location.pathname}`;

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || !draftFields().length) return;
  const drafts = draftFields()
    .filter((field) => field.value)
    .map((field) => ({ name: field.dataset.draft, text: field.value, was: field.defaultValue, sent: field.form === event.target }));
  sessionStorage[draftsKey()] = JSON.stringify(drafts);
  delete sessionStorage.interrupted;
});

document.addEventListener("DOMContentLoaded", () => {
  if (document.querySelector(".entrance")) sessionStorage.interrupted = true;
  if (!document.querySelector("[data-user]") || document.querySelector(".entrance")) return;
  const notDone = sessionStorage.interrupted || document.querySelector(".notice[role=alert]");
  const drafts = JSON.parse(sessionStorage[draftsKey()] ?? "[]");
  delete sessionStorage[draftsKey()];
  delete sessionStorage.interrupted;
  for (const field of draftFields()) {
    const draft = drafts.find(({ name, sent }) => name === field.dataset.draft && (notDone || !sent));
    if (!draft || field.value === draft.text || (field.value && field.value !== draft.was)) continue;
    field.value = draft.text;
    field.closest("details")?.setAttribute("open", "");
  }
});
