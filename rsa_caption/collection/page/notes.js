// What a card says of its text, and the search through all of that.
const REASONS = new Map([
  ["copy", "The rival is a copy of this photo."],
  ["same caption", "The rival has the same text."],
  ["fits a rival", "The text also fits the rival."],
  ["unfamiliar", "The model has never learnt from photos like this one, so its text is a guess."],
  ["probably false", "The text is probably false."],
  ["speaker unsure", "The model was unsure of this text, so it may well be false."],
  ["does not fit", "The text seems not to describe this photo."],
  ["missing", "The text is missing."],
  ["placeholder", "The text is a placeholder, which says nothing of the photo."],
  ["truncated", "The text was truncated to fit the limit."],
  ["unconfirmed text", "It quotes a name or writing that may be absent from the photo."],
  ["wrong language", "The text is not in the language that was asked for."],
  ["not a photo", "This is a chart, logo, sign or page of text: write what it means."],
  ["photo replaced", "The photo was replaced after this text was written."],
  ["row changed", "Its row in your table changed after this text was reviewed."],
  ["conflict", "A conflict: this text was changed in two places. Approve it, or take the other text."],
  ["bulk edit", "Find and replace changed this text before anyone had read it."],
  ["no longer listed", "The photo is no longer listed in the input. Its reviewed text is kept."],
]);
// These say nothing of a text that a person has changed.
const OF_THE_OLD_TEXT = ["probably false", "speaker unsure", "does not fit", "missing", "placeholder", "truncated", "wrong language"];
const capitalised = (text) => text.replace(/^./u, (first) => first.toUpperCase());
const percent = (share) => `${Math.round(100 * share)}%`;
const isChanged = (item) => ["edited", "decorative"].includes(item.status);

// The verdict is on the model's text, and is not renewed when a person changes that.
function warningsOf(item) {
  const reasons = item.reasons.filter((reason) => !(isChanged(item) && OF_THE_OLD_TEXT.includes(reason)));
  const warnings = reasons.map((reason) => {
    const sentence = REASONS.get(reason) ?? `${capitalised(reason)}.`;
    if (reason !== item.notDistinct) return sentence;
    return `${isChanged(item) ? "Not distinct before the edit" : "Not distinct"}. ${sentence}`;
  });
  return item.error ? [...warnings, `Failed: ${item.error}`] : warnings;
}

function factsOf(item) {
  const facts = [];
  if (item.chance !== null) facts.push(`${percent(item.chance)} chance that it is true`);
  if (item.rival && item.probability !== null && !isChanged(item)) {
    const picked = `${percent(item.probability)} likely to be picked`;
    facts.push(item.notDistinct ? picked : `Distinct: ${picked}`);
  }
  return facts;
}

const stateOf = (item) => (item.isReviewed ? capitalised(item.status) : item.status === "machine" ? "To review" : "Review again");

// In capitals, without accents. In Thai, Lao, Japanese and Chinese, each character is a word.
const UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff";
const WORD = new RegExp(`[${UNSPACED}]|(?:(?![${UNSPACED}])[\\p{L}\\p{N}])+`, "gu");
const wordsOf = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase().match(WORD) ?? [];

// Each word of the query must start a word of the item's card.
function matcherOf(query) {
  const starts = wordsOf(query).map((word) => ` ${word}`);
  return (item) => starts.every((start) => (item.words ??= searchedWords(item)).includes(start));
}

function searchedWords(item) {
  const texts = [item.photo.name, item.group, item.caption, stateOf(item), ...item.reasons, ...warningsOf(item)];
  texts.push(...item.choices.map((choice) => choice.text), ...item.columns.map(([, cell]) => cell));
  return ` ${wordsOf(texts.join(" ")).join(" ")}`;
}

// Finds any of the phrases. A whole word has no letter beside it, unless its script has no spaces.
function patternOf(phrases, { isWhole = true, matchesCase = false } = {}) {
  const either = phrases.map((phrase) => phrase.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("|");
  const letter = `(?![${UNSPACED}])[\\p{L}\\p{M}\\p{N}]`;
  const edge = isWhole ? `(?!(?<=${letter})${letter})` : "";
  return new RegExp(`${edge}(${either})${edge}`, matchesCase ? "gu" : "giu");
}
