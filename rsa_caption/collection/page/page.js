// The list. Its filter, search and place are kept in the address, and it is drawn from there alone.
const controls = byId("controls");
const cards = new Map(); // of this page, by their item's id
const DEFAULTS = { show: "all", find: "", page: 0, at: "" }; // `at` is an item's id, and wins over `page`
let listing = null;
let newestDraw = 0;

const say = (text) => (byId("done").textContent = text);
const warn = (text) => (byId("alert").textContent = text);

function stateNow() {
  const given = new URLSearchParams(location.hash.slice(1));
  const isFilter = [...controls.show].some((radio) => radio.value === given.get("show"));
  return {
    show: isFilter ? given.get("show") : DEFAULTS.show,
    find: given.get("find") ?? DEFAULTS.find,
    page: Math.max(parseInt(given.get("page")) || DEFAULTS.page, 0),
    at: given.get("at") ?? DEFAULTS.at,
  };
}

function addressOf(state) {
  return `#${new URLSearchParams(Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name]))}`;
}

function go(changes, { takeFocus = true, isNewStep = true } = {}) {
  const address = addressOf({ ...stateNow(), page: 0, at: "", ...changes });
  if (isNewStep) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
  return draw(takeFocus);
}

async function draw(takeFocus) {
  const state = stateNow();
  controls.show.value = state.show;
  if (controls.find.value !== state.find) controls.find.value = state.find;
  const thisDraw = ++newestDraw;
  byId("items").ariaBusy = "true";
  try {
    await saving;
    const answer = await source.list(state);
    if (thisDraw !== newestDraw) return;
    listing = answer;
  } catch (error) {
    return warn(error.message);
  } finally {
    if (thisDraw === newestDraw) byId("items").ariaBusy = "false";
  }

  cards.clear();
  for (const item of listing.items) {
    const card = new Card(item);
    card.element.addEventListener("focusin", () => remember(card));
    cards.set(item.id, card);
  }
  byId("items").replaceChildren(...[...cards.values()].map((card) => card.element));
  drawPlace();
  drawCounts();
  if (takeFocus && listing.at) select(cards.get(listing.at));
}

function drawPlace() {
  const { first, items, total, before, after } = listing;
  const pages = Math.max(1, Math.ceil(total / perPage));
  byId("status").textContent = total ? `${first + 1} to ${first + items.length} of ${total}` : "No photo matches";
  for (const nav of document.querySelectorAll("nav")) {
    Object.assign(nav.querySelector(".page"), { value: first / perPage + 1, max: pages });
    nav.querySelector(".pages").textContent = pages;
    nav.querySelector(".previous").disabled = !before;
    nav.querySelector(".next").disabled = !after;
  }
}

function drawCounts() {
  for (const radio of controls.show) radio.nextElementSibling.textContent = `(${listing.counts[radio.value] ?? 0})`;
}

function recount(left, joined) {
  for (const name of left) listing.counts[name] -= 1;
  for (const name of joined) listing.counts[name] = (listing.counts[name] ?? 0) + 1;
  drawCounts();
}

// Makes it the card that the keys act on, and that a reload comes back to.
function remember(card) {
  document.querySelector("article.current")?.classList.remove("current");
  card.element.classList.add("current");
  listing.at = card.item.id;
  const isStale = byId("items").ariaBusy === "true";
  if (!isStale) history.replaceState(null, "", addressOf({ ...stateNow(), page: 0, at: listing.at }));
}

function select(card) {
  card.element.focus({ preventScroll: true });
  remember(card);
  if (card.element.previousSibling) card.element.scrollIntoView();
  else scrollTo(0, 0);
}

// Pages turn by an item's id and not by number, since approving shortens the list "To review".
function move(card, by) {
  const all = [...cards.values()];
  const neighbour = all[all.indexOf(card) + by];
  const beyond = by > 0 ? listing.after : listing.before;
  if (neighbour) return select(neighbour);
  card.element.focus({ preventScroll: true });
  if (beyond) go({ at: beyond });
  else if (by > 0) enqueue(() => say(`That was the last photo. Left to review: ${listing.counts.open ?? 0}.`));
}

controls.oninput = (event) => {
  const isStillTyping = event.target === controls.find && stateNow().find !== "";
  go({ show: controls.show.value, find: controls.find.value, page: 1 }, { takeFocus: false, isNewStep: !isStillTyping });
};
controls.onsubmit = (event) => {
  event.preventDefault();
  draw(true);
};
for (const nav of document.querySelectorAll("nav")) {
  nav.querySelector(".previous").onclick = () => go({ page: listing.first / perPage });
  nav.querySelector(".next").onclick = () => go({ at: listing.after });
  nav.querySelector(".page").onchange = (event) => go({ page: Math.max(parseInt(event.target.value) || 1, 1) });
}

// A reader who scrolls with the mouse moves no focus, and must not lose the place either.
addEventListener("scrollend", () => {
  const current = cards.get(listing?.at);
  const isOnScreen = (card) => {
    const { top, bottom } = card.element.getBoundingClientRect();
    return bottom > innerHeight / 4 && top < innerHeight;
  };
  if (!current || isOnScreen(current) || document.activeElement.matches("textarea, input")) return;
  const first = [...cards.values()].find(isOnScreen);
  first?.element.focus({ preventScroll: true });
});

history.scrollRestoration = "manual";
addEventListener("popstate", () => draw(true));
draw(true);
