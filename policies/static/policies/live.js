// An incident's page polls itself. It says "Live" only while those polls bring new figures.
const STALE_AFTER_MS = 10_000;
let updatedAt = new Date();
let staleTimer;

function showLive(isLive) {
  const label = document.getElementById("live");
  label.className = `badge tone-${isLive ? "good" : "bad"}`;
  label.textContent = isLive ? "Live" : `Stale: last updated ${updatedAt.toLocaleTimeString()}`;
  document.body.classList.toggle("is-stale", !isLive);
}

function noteUpdate() {
  updatedAt = new Date();
  showLive(true);
  clearTimeout(staleTimer);
  staleTimer = setTimeout(showLive, STALE_AFTER_MS, false);
}

noteUpdate();
document.addEventListener("htmx:oobAfterSwap", ({ target }) => target.id === "progress" && noteUpdate());
for (const failure of ["sendError", "responseError", "timeout"]) {
  document.addEventListener(`htmx:${failure}`, () => showLive(false));
}

// A live part is not replaced under someone who is tabbing through it or selecting its text.
document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && detail.target.contains(selection.anchorNode);
  if (isSelecting || detail.target.querySelector(":focus-visible")) detail.shouldSwap = false;
});
