// A live update, or Back, gives a form a new token though the person may see no difference.
// So a form that looks alike in each state is sent with the token that this page first had for it.
"use strict";

{
  const first = new Map(Object.entries(history.state?.shown ?? {}));
  const inputs = (within) => within.querySelectorAll("input[data-kept-as]");
  const note = () => {
    for (const { dataset, value } of inputs(document)) {
      if (!first.has(dataset.keptAs)) first.set(dataset.keptAs, value);
    }
  };
  note();
  new MutationObserver(note).observe(document.body, { childList: true, subtree: true });

  addEventListener("submit", (event) => {
    for (const input of inputs(event.target)) {
      input.value = first.get(input.dataset.keptAs);
      const shown = { ...history.state?.shown, [input.dataset.keptAs]: input.value };
      history.replaceState({ ...history.state, shown }, "");
    }
  }, { capture: true });
}
