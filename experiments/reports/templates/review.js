// A verdict is stored under its row of the download, so any page that shows the same candidate remembers it.
const cards = [...document.querySelectorAll(".card")];
const candidates = cards.filter((card) => card.dataset.row);
const firstLines = JSON.parse(document.getElementById("first-lines").textContent);
const download = document.getElementById("download");
const judged = () => candidates.filter((card) => card.dataset.verdict);
const history = [];
let current = candidates[0];

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    document.getElementById("unsaved").hidden = false;
  }
}

function show(card, verdict) {
  card.dataset.verdict = verdict;
  for (const button of card.querySelectorAll("button[value]")) {
    button.setAttribute("aria-pressed", button.value === verdict);
  }
}

function count() {
  const right = judged().filter((card) => card.dataset.verdict === "right").length;
  const earlier = firstLines.length > 1 ? `, ${firstLines.length - 1} earlier` : "";
  document.getElementById("count").textContent = `${right} right, ${judged().length - right} wrong${earlier}`;
  download.disabled = !judged().length && !earlier;
}

function restore() {
  for (const card of candidates) show(card, stored((storage) => storage.getItem(card.dataset.row)) ?? "");
  count();
}

function record(card, verdict) {
  show(card, verdict);
  stored((storage) => (verdict ? storage.setItem(card.dataset.row, verdict) : storage.removeItem(card.dataset.row)));
  count();
}

function judge(card, verdict) {
  history.push([card, card.dataset.verdict]);
  record(card, verdict);
}

function play(card) {
  for (const audio of document.querySelectorAll("audio")) audio.pause();
  const audio = card.querySelector("audio");
  audio.currentTime = 0;
  audio.play().catch(() => {}); // Refused when the next sound interrupts it.
}

function visit(card) {
  if (!card) return;
  card.focus();
  card.scrollIntoView({ block: "nearest" });
  play(card);
}

function answer(verdict) {
  if (!current.dataset.row) return;
  judge(current, verdict);
  visit(cards[cards.indexOf(current) + 1]);
}

function undo() {
  if (!history.length) return;
  const [card, verdict] = history.pop();
  record(card, verdict);
  visit(card);
}

const keys = {
  " ": () => visit(current),
  r: () => answer("right"),
  w: () => answer("wrong"),
  u: undo,
  arrowright: () => visit(cards[cards.indexOf(current) + 1]),
  arrowleft: () => visit(cards[cards.indexOf(current) - 1]),
};

document.addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  const pressesDownload = event.target === download && event.key === " ";
  if (!action || !current || pressesDownload || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

for (const card of cards) {
  card.addEventListener("focusin", () => (current = card));
  card.addEventListener("click", ({ target }) => {
    card.focus();
    if (target.value) judge(card, target.value === card.dataset.verdict ? "" : target.value);
    else if (target.closest(".picture, .play")) play(card);
  });
}

download.addEventListener("click", () => {
  const lines = [...firstLines, ...judged().map((card) => card.dataset.row + card.dataset.verdict)];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lines.join("\n") + "\n"], { type: "text/csv" }));
  link.download = "verdicts.csv";
  link.click();
});

window.addEventListener("storage", restore); // The same page in another tab.
restore();
current?.focus({ preventScroll: true });
