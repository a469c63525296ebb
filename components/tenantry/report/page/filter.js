// Marks the items that lack any typed word. The page is complete without this script.
const input = document.querySelector("input[type=search]");
const items = [...document.querySelectorAll("[data-item]")].map((element) => [
  element,
  `${element.dataset.item} ${element.textContent}`.toLowerCase(),
]);
input.hidden = false;
input.addEventListener("input", () => {
  const words = input.value.toLowerCase().split(/\s+/);
  for (const [element, text] of items) {
    element.classList.toggle("out", !words.every((word) => text.includes(word)));
  }
});
