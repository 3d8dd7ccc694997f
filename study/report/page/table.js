// A table to sort and search. It draws one page of rows, so its size does not matter.

class DataTable {
    /**
     * A column has a `key` and a `label`. It may have a `format`, which makes it numeric, or a `render`, which
     * takes the record, and a `style`, which is a class. `onPick` takes a record that is clicked.
     */
    constructor({ records, columns, searchedKeys, noun, sortKey, filters = [], onPick, pageLength = 12 }) {
        Object.assign(this, { records, columns, searchedKeys, noun, onPick, pageLength });
        this.sorting = { key: sortKey, direction: -1 };
        this.required = new Map();
        this.search = element("input");
        this.search.type = "search";
        this.search.placeholder = `Search the ${noun}s`;
        this.search.setAttribute("aria-label", this.search.placeholder);
        this.search.addEventListener("input", () => this.select());
        this.filters = filters.map((key) => this.filterFor(key));
        this.headings = columns.map((column) => this.headingFor(column));
        this.body = element("tbody");
        this.position = element("span.note");
        this.back = button("‹", "Previous page", () => this.turnTo(this.page - 1));
        this.forward = button("›", "Next page", () => this.turnTo(this.page + 1));
        this.root = element("div.data-table",
            element("div.toolbar", this.search, this.filters, element("div.pager", this.position, this.back, this.forward)),
            element("div.scroller", element("table", element("thead", element("tr", this.headings)), this.body)));
        this.select();
    }

    filterFor(key) {
        const values = [...new Set(this.records.map((record) => record[key]))].sort();
        return chooser(capitalized(key), [[null, "all"], ...values.map((value) => [value, value])], null, (value) => {
            this.required.set(key, value);
            this.select();
        });
    }

    headingFor(column) {
        return element(column.format ? "th.numeric" : "th", button(column.label, "Sort by this", () => {
            const first = column.format ? -1 : 1;
            const direction = this.sorting.key === column.key ? -this.sorting.direction : first;
            this.sorting = { key: column.key, direction };
            this.select();
        }));
    }

    /** Shows just the records that have this text. */
    find(text) {
        this.search.value = text;
        this.required.clear();
        this.filters.forEach((filter) => {
            filter.querySelector("select").selectedIndex = 0;
        });
        this.select();
    }

    /** Every word must be in one of the searched fields. A * stands for anything. */
    matcher() {
        const patterns = this.search.value.split(/\s+/).filter(Boolean).map((word) =>
            new RegExp(word.replace(/[\\^$.|?+()[\]{}]/g, "\\$&").replace(/\*+/g, ".*"), "i"));
        const required = [...this.required].filter(([, value]) => value !== null);
        return (record) => required.every(([key, value]) => record[key] === value) &&
            patterns.every((pattern) => this.searchedKeys.some((key) => pattern.test(record[key])));
    }

    select() {
        const { key, direction } = this.sorting;
        const collator = new Intl.Collator("en", { numeric: true });
        const compare = (a, b) => (typeof a === "string" || typeof b === "string" ? collator.compare(a, b) : a - b);
        this.shown = this.records.filter(this.matcher());
        if (key) {
            this.shown.sort((a, b) => (a[key] === null) - (b[key] === null) || direction * compare(a[key], b[key]));
        }
        this.columns.forEach((column, index) => {
            const order = direction > 0 ? "ascending" : "descending";
            this.headings[index].setAttribute("aria-sort", column.key === key ? order : "none");
        });
        this.turnTo(0);
    }

    turnTo(page) {
        const first = page * this.pageLength;
        const records = this.shown.slice(first, first + this.pageLength);
        this.page = page;
        this.body.replaceChildren(...records.map((record) => this.rowFor(record)));
        this.position.textContent = records.length === 0 ? `No ${this.noun} matches`
            : `${formatCount(first + 1)}–${formatCount(first + records.length)} of ${counted(this.shown.length, this.noun)}`;
        this.back.disabled = page === 0;
        this.forward.disabled = first + records.length >= this.shown.length;
    }

    rowFor(record) {
        const row = element("tr", this.columns.map(({ key, format, render, style }) => {
            if (format) {
                return element("td.numeric", format(record[key]));
            }
            return element(style ? `td.${style}` : "td", render ? render(record) : String(record[key] ?? ""));
        }));
        if (this.onPick) {
            row.className = "pickable";
            row.addEventListener("click", () => this.onPick(record));
        }
        return row;
    }
}
