// The browser's half of form.py. Text that is being typed belongs to the user: it is sent on Enter or on leaving its
// field, and only once the viewer has answered that may the viewer's own value replace it.
(() => {
  if (window.cspaceForm) return;
  window.cspaceForm = true;
  const page = Math.random().toString(36).slice(2);
  const setValue = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set;
  let sent = 0, unanswered = [], tabsAsked = null;

  function send(key, index, text) {
    const mailbox = document.querySelector("div:has(> #cspace-mailbox) + div input");
    if (!mailbox) return;
    // viser keeps only the last of several quick changes, so each repeats those that have no answer yet.
    unanswered.push([++sent, key, index, text]);
    setValue.call(mailbox, JSON.stringify([page, unanswered]));
    mailbox.dispatchEvent(new Event("input", { bubbles: true }));
    document.body.dataset.waiting = unanswered.length;
  }

  const indexOf = (input) => Number(input.dataset.index);

  function commit(input) {
    input.classList.remove("typing");
    send(input.dataset.key, indexOf(input), input.type === "checkbox" ? (input.checked ? "on" : "") : input.value);
  }

  function show(input, text) {
    if (input.type === "checkbox") input.checked = Boolean(text);
    else if (input.value !== text) {
      // What is typed next must still replace it.
      const isSelected = input.selectionStart === 0 && input.selectionEnd === input.value.length;
      input.value = text;
      if (isSelected && input === document.activeElement) input.select();
    }
  }

  function refresh() {
    const state = JSON.parse(document.getElementById("cspace-state")?.dataset.state ?? "null");
    if (!state) return;
    unanswered = unanswered.filter(([number]) => number > (state.answered[page] ?? 0));
    for (const input of document.querySelectorAll("[data-key]")) {
      const text = state.values[input.dataset.key]?.[indexOf(input)];
      const isWaiting = unanswered.some(([, key, index]) => key === input.dataset.key && index === indexOf(input));
      if (text !== undefined && !isWaiting && !input.classList.contains("typing")) show(input, text);
    }
    document.body.dataset.waiting = unanswered.length;
    const [count, title] = state.tab;
    if (tabsAsked !== null && count !== tabsAsked) {
      const tab = [...document.querySelectorAll("[role=tab]")].find((one) => one.textContent === title);
      tab?.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    }
    tabsAsked = count;
    const row = document.querySelector("#cspace-timeline .chosen:not(.seen)");
    row?.classList.add("seen");
    row?.scrollIntoView({ block: "nearest" });
  }

  const on = (type, selector, act) =>
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) act(element, event);
    }, true);

  on("input", "[data-key]", (input) => (input.type === "text" ? input.classList.add("typing") : commit(input)));
  on("focusout", ".typing", commit);
  on("keydown", ".typing", (input, event) => {
    if (event.key === "Enter") commit(input);
    if (event.key === "Escape") input.classList.remove("typing"), refresh();
  });
  on("click", "[data-press]", (button) => send(button.dataset.press, indexOf(button), ""));
  on("pointerdown", "[role=tab]", (tab) => {
    document.querySelector(".typing")?.blur();
    send("tab", 0, tab.textContent);
  });
  new MutationObserver(refresh).observe(document.body, { childList: true, subtree: true });
  refresh();
})();
