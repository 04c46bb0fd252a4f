// The list. Its filters, search and place are kept in the address, and it is drawn from there.
const PER_PAGE = 20;
const SHOW = { all: () => true, open: (item) => !item.isReviewed, reviewed: (item) => item.isReviewed };
const ONLY = {
  doubtful: (item) => item.reasons.length > 0,
  indistinct: (item) => Boolean(item.notDistinct),
  empty: (item) => !item.caption && item.status !== "decorative",
  failed: (item) => Boolean(item.error),
};
const controls = byId("controls");
const cards = new Map(); // of this page, by their item's id
let current = null; // the card that the keys act on
// These ids are chosen when a filter or the search changes. So an approved photo keeps its place
// under "To review", and the pages do not shift.
let found = []; // by the search
let listed = []; // by the filters too
let listedBy = null;
let first = 0; // the place in `listed` where this page starts

function stateNow() {
  const given = new URLSearchParams(location.hash.slice(1));
  return {
    show: Object.hasOwn(SHOW, given.get("show")) ? given.get("show") : "all",
    only: (given.get("only") ?? "").split(" ").filter((name) => Object.hasOwn(ONLY, name)),
    find: given.get("find") ?? "",
    at: given.get("at") ?? "",
  };
}

function addressOf({ show = "all", only = [], find = "", at = "" }) {
  const parts = Object.entries({ show: show === "all" ? "" : show, only: only.join(" "), find, at });
  return `#${new URLSearchParams(parts.filter(([, value]) => value))}`;
}

const passes = (item, { show, only }) => SHOW[show](item) && only.every((name) => ONLY[name](item));

function relist(state) {
  found = [...items.values()].filter(matcherOf(state.find)).map((item) => item.id);
  listed = found.filter((id) => passes(items.get(id), state));
  listedBy = addressOf({ ...state, at: "" });
}

function go(changes, { takeFocus = true, isNewStep = true } = {}) {
  const state = { ...stateNow(), at: "", ...changes };
  history[isNewStep ? "pushState" : "replaceState"](null, "", addressOf(state));
  draw(state, takeFocus);
}

function draw(state, takeFocus = true) {
  controls.show.value = state.show;
  for (const box of controls.only) box.checked = state.only.includes(box.value);
  if (controls.find.value !== state.find) controls.find.value = state.find;
  if (listedBy !== addressOf({ ...state, at: "" })) relist(state);

  const index = Math.max(listed.indexOf(state.at), 0);
  const pageStart = index - (index % PER_PAGE);
  const ids = listed.slice(pageStart, pageStart + PER_PAGE);
  const isNewPage = !ids.length || ids.join() !== [...cards.keys()].join();
  drawPage(index, isNewPage);
  if (cards.size) select(cards.get(listed[index]), takeFocus);
  if (isNewPage && canSave && takeFocus) refresh();
}

function drawPage(index, hasNewCards) {
  first = index - (index % PER_PAGE);
  if (hasNewCards) {
    current = null;
    cards.clear();
    for (const id of listed.slice(first, first + PER_PAGE)) cards.set(id, new Card(id));
    byId("items").replaceChildren(...[...cards.values()].map((card) => card.element));
  }
  const pages = Math.ceil(listed.length / PER_PAGE);
  const range = `${first + 1} to ${first + cards.size} of ${listed.length.toLocaleString("en")}`;
  byId("status").textContent = cards.size ? range : "No photo matches";
  byId("pager").hidden = pages < 2;
  Object.assign(byId("page"), { value: first / PER_PAGE + 1, max: pages });
  byId("pages").textContent = pages;
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PER_PAGE >= listed.length;
  drawCounts();
}

// Draws items that were loaded anew, without scrolling. Those that were not known join at the end.
function redraw(known) {
  const state = stateNow();
  const hadFocus = byId("items").contains(document.activeElement);
  const kept = listed.filter((id) => items.has(id));
  relist(state);
  listed = [...kept, ...listed.filter((id) => !known.has(id))];
  const index = Math.max(listed.indexOf(state.at), 0);
  drawPage(index, true);
  if (cards.size) remember(cards.get(listed[index]));
  if (hadFocus) current?.element.focus({ preventScroll: true });
}

// Each filter shows how many photos the list would hold with it.
function drawCounts() {
  const state = stateNow();
  const matches = found.map((id) => items.get(id));
  const all = [...items.values()];
  for (const input of [...controls.show, ...controls.only]) {
    const change = input.name === "show" ? { show: input.value } : { only: [...state.only, input.value] };
    const filters = { ...state, ...change };
    input.nextElementSibling.textContent = matches.filter((item) => passes(item, filters)).length.toLocaleString("en");
    if (input.name === "only") input.parentElement.hidden = !input.checked && !all.some(ONLY[input.value]);
  }
  const reviewed = all.filter(SHOW.reviewed).length;
  Object.assign(byId("bar"), { max: all.length, value: reviewed });
  byId("progress").textContent = `${reviewed.toLocaleString("en")} of ${all.length.toLocaleString("en")} reviewed`;
}

// Makes it the card that the keys act on, and that a reload comes back to.
function remember(card) {
  if (card === current && stateNow().at === card.id) return;
  current?.element.classList.remove("current");
  current = card;
  card.element.classList.add("current");
  history.replaceState(history.state, "", addressOf({ ...stateNow(), at: card.id }));
}

function select(card, takeFocus = true) {
  remember(card);
  if (card.element.previousSibling) card.element.scrollIntoView();
  else scrollTo(0, 0);
  if (!takeFocus) return;
  card.element.focus({ preventScroll: true });
  card.text.scrollIntoView({ block: "nearest" });
}

function reveal(id) {
  if (cards.has(id)) return select(cards.get(id));
  if (!listed.includes(id)) relist(stateNow());
  if (listed.includes(id)) go({ at: id }, { isNewStep: false });
  else go({ show: "all", only: [], find: "", at: id });
}

function move(card, by) {
  const id = listed[listed.indexOf(card.id) + by];
  if (id) reveal(id);
}

// After a decision: to the next photo of the list that is left to review, or else just to the next.
function moveOn(card) {
  const index = listed.indexOf(card.id);
  const isOpen = (id) => !items.get(id).isReviewed && !sending.has(id) && !failures.has(id);
  const id = listed.slice(index + 1).find(isOpen) ?? listed.slice(0, index).find(isOpen);
  card.element.focus({ preventScroll: true });
  if (id) reveal(id);
  else if (card.item.isReviewed) move(card, 1);
  else enqueue(() => failures.size || say("Every photo of this list is reviewed."));
}

// Whether any of it shows between the bars at the top and the foot of the window.
function isInView(part) {
  const { top, bottom } = part.getBoundingClientRect();
  const covered = parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);
  return bottom > covered + 8 && top < innerHeight - 24;
}

// A reader who scrolls moves no focus, and the keys and the address must follow all the same.
function followScrolling() {
  const focused = document.activeElement;
  const isInCard = current?.element.contains(focused) && focused !== current.element;
  if (!current || isInView(current.text) || (isInCard && isInView(focused))) return;
  const all = [...cards.values()];
  const card = all.find((each) => isInView(each.text)) ?? [current, ...all].find((each) => isInView(each.element));
  if (!card || card === current) return;
  if (byId("items").contains(focused)) card.element.focus({ preventScroll: true });
  remember(card);
}

function turnTo(page) {
  go({ at: listed[(Math.min(Math.max(page, 1), Math.ceil(listed.length / PER_PAGE)) - 1) * PER_PAGE] });
}

async function start() {
  const answer = report ?? (await ask("items"));
  knownChange = answer.change;
  takeItems(answer.items);
  controls.oninput = (event) => {
    const isStillTyping = event.target === controls.find && stateNow().find !== "";
    const only = [...controls.only].filter((box) => box.checked).map((box) => box.value);
    go({ show: controls.show.value, only, find: controls.find.value }, { takeFocus: false, isNewStep: !isStillTyping });
  };
  byId("previous").onclick = () => turnTo(first / PER_PAGE);
  byId("next").onclick = () => turnTo(first / PER_PAGE + 2);
  byId("page").onchange = (event) => turnTo(parseInt(event.target.value) || 1);
  addEventListener("scroll", followScrolling);
  addEventListener("popstate", () => {
    const isSamePlace = location.hash === addressOf({ ...stateNow(), at: current?.id }) && listedBy === addressOf({ ...stateNow(), at: "" });
    document.querySelector("dialog[open]")?.close();
    if (!isSamePlace) draw(stateNow());
  });
  if (canSave) addEventListener("focus", refresh);
  draw(stateNow());
}

controls.onsubmit = (event) => {
  event.preventDefault();
  if (current) select(current);
};
// The bar at the top wraps, so only the browser knows how much it covers.
new ResizeObserver(() => {
  const bar = [...document.querySelectorAll("header, .top")].find((each) => getComputedStyle(each).position === "sticky");
  document.documentElement.style.scrollPaddingTop = `${bar.offsetHeight + 12}px`;
}).observe(document.body);
history.scrollRestoration = "manual";
enqueue(start);
