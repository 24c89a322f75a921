// Shows the rows that hold every word typed.
const search = document.getElementById("search");
search.addEventListener("input", () => {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const section of document.querySelectorAll("#search ~ details")) {
    let shown = 0;
    for (const row of section.querySelector("tbody").rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
      if (!row.hidden) shown += 1;
    }
    section.querySelector("output").value = shown.toLocaleString("en");
    section.open = shown <= 200;
  }
});
