// Where the items come from: the report's own data, or the server of `review`.
const byId = (id) => document.getElementById(id);
const { perPage, report } = JSON.parse(byId("data").textContent);

// As words_of in search.py.
function wordsOf(text) {
  const unspaced = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff";
  const word = new RegExp(`[${unspaced}]|(?:(?![${unspaced}])[\\p{L}\\p{N}])+`, "gu");
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase().match(word) ?? [];
}

const reportSource = {
  canSave: false,

  pictureAddress(number) {
    const thumbnail = report.thumbnails[number];
    return thumbnail ? `data:image/webp;base64,${thumbnail}` : null;
  },

  // As select in review/listing.py. In a report, an item's id is its place in the output.
  async list({ show, find, page, at }) {
    const starts = wordsOf(find).map((word) => ` ${word}`);
    const matches = report.items.filter((item) => starts.every((start) => item.words.includes(start)));
    const counts = {};
    for (const name of matches.flatMap((item) => item.filters)) counts[name] = (counts[name] ?? 0) + 1;

    const found = matches.filter((item) => item.filters.includes(show));
    const pages = Math.max(1, Math.ceil(found.length / perPage));
    let index = found.findIndex((item) => item.id === at);
    if (index < 0) index = (Math.min(Math.max(page, 1), pages) - 1) * perPage;
    const first = index - (index % perPage);
    return {
      items: found.slice(first, first + perPage),
      counts,
      first,
      total: found.length,
      at: found[index]?.id,
      before: found[first - 1]?.id,
      after: found[first + perPage]?.id,
    };
  },
};

const serverSource = {
  canSave: true,
  pictureAddress: (number, size) => (number === null ? null : `pictures/${size}/${number}`),
  list: (state) => ask(`items?${new URLSearchParams(state)}`),
  save: (correction) =>
    ask("corrections", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(correction),
    }),
};

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("rsa-caption review is no longer running. Start it again, and open its new address.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { item: answer.item });
  return answer;
}

const source = report ? reportSource : serverSource;
