// The parts of a page. Text only ever becomes a text node, so no name can turn into markup.

/** `description` is a tag and its classes, as in "div.card.wide". Children that are null are left out. */
function element(description, ...children) {
    const [tag, ...classes] = description.split(".");
    const made = document.createElement(tag);
    made.classList.add(...classes);
    made.append(...children.flat().filter((child) => child !== null && child !== undefined));
    return made;
}

/** Colours are named by the style's variables, so that they follow the theme. */
const theme = {
    colors: new Map(),
    listeners: [],

    color(name) {
        if (!this.colors.has(name)) {
            this.colors.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
        }
        return this.colors.get(name);
    },

    choose(isDark) {
        document.documentElement.dataset.theme = isDark ? "dark" : "light";
        this.colors.clear();
        this.listeners.forEach((listener) => listener());
    },

    toggle() {
        this.choose(document.documentElement.dataset.theme !== "dark");
    },
};

function seriesColor(index) {
    const SERIES_COLORS = 10;
    return `series-${index % SERIES_COLORS}`;
}

function filled(made, color) {
    made.style.background = `var(--${color})`;
    return made;
}

function swatch(color) {
    return filled(element("i.swatch"), color);
}

/** Each entry has a `color` and a `label`, and may have a `value`. */
function legend(entries) {
    const items = entries.map((entry) =>
        element("span.key", swatch(entry.color), entry.label, entry.value ? element("b", entry.value) : null));
    return element("div.legend", items);
}

function button(label, title, onClick) {
    const made = element("button", label);
    made.type = "button";
    made.title = title;
    made.addEventListener("click", onClick);
    return made;
}

/** `options` are pairs of a value and its label. */
function chooser(label, options, chosen, onChange) {
    const select = element("select", options.map(([, text]) => element("option", text)));
    select.selectedIndex = options.findIndex(([value]) => value === chosen);
    select.addEventListener("change", () => onChange(options[select.selectedIndex][0]));
    return element("label.chooser", label, select);
}

/** A row of buttons of which one is pressed, at first the first. */
function switcher(options, onChange) {
    const press = (chosen) => buttons.forEach((each, index) => each.setAttribute("aria-pressed", index === chosen));
    const buttons = options.map(([value, label], index) => button(label, "", () => {
        press(index);
        onChange(value);
    }));
    press(0);
    return element("div.switcher", buttons);
}

function card(id, title, note, ...content) {
    const made = element("section.card", element("h2", title), note ? element("p.note", note) : null, ...content);
    made.id = id;
    return made;
}

function tile(label, value, detail) {
    return element("div.tile", element("span.label", label), element("strong", value), element("span.detail", detail));
}

/** Gives an element the tooltip that `describe` returns. */
function withTooltip(made, describe) {
    made.addEventListener("pointermove", (event) => tooltip.show(event, describe()));
    made.addEventListener("pointerleave", () => tooltip.hide());
    return made;
}

const tooltip = {
    box: element("div.tooltip"),

    /** Each of the `rows` is a label, a value and maybe a colour; one that is false is left out. */
    show(event, { title, rows = [], note }) {
        const lines = rows.filter(Boolean).flatMap(([label, value, color]) =>
            [element("dt", color ? swatch(color) : null, label), element("dd", value)]);
        this.box.replaceChildren(element("strong", title), element("dl", lines), note ? element("p", note) : "");
        this.box.classList.add("shown");
        const gap = 14;
        const { width, height } = this.box.getBoundingClientRect();
        const fitsRight = event.clientX + gap + width < document.documentElement.clientWidth;
        this.box.style.left = `${fitsRight ? event.clientX + gap : Math.max(event.clientX - gap - width, 0)}px`;
        this.box.style.top = `${clamp(event.clientY + gap, 0, window.innerHeight - height - gap)}px`;
    },

    hide() {
        this.box.classList.remove("shown");
    },
};

function pageHeader(title, subtitle, badge) {
    document.title = `${title} · trainrt`;
    const label = element("span.badge", badge.label);
    label.title = badge.meaning;
    const toggle = button("◐", "Switch between light and dark", () => theme.toggle());
    toggle.id = "theme";
    toggle.setAttribute("aria-label", toggle.title);
    return element("header", element("div", element("h1", title), element("p.note", subtitle)),
        element("div.actions", label, toggle));
}

function pageFooter(facts, meaning) {
    return element("footer", element("p", meaning),
        element("p", `Made by trainrt ${facts.version} with `, element("code", facts.command)));
}
