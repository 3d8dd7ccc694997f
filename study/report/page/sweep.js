// The page of a sweep: lines, heat maps and the table of its points.

const MOST_FACETS = 24;
const HEAT_LEVELS = 9;

const METRICS = [
    { key: "slowdown", label: "Slowdown", format: formatFactor, log: true },
    { key: "step_seconds", label: "Step time", format: formatSeconds, log: true },
    { key: "samples_per_s", label: "Samples a second", format: formatQuantity, log: true, isBetterHigh: true },
    { key: "tokens_per_s", label: "Tokens a second", format: formatQuantity, log: true, isBetterHigh: true },
    { key: "flop_utilization", label: "FLOP utilisation", format: formatShare, isBetterHigh: true },
    { key: "unconstrained_bytes", label: "Memory needed", format: formatBytes, log: true, binary: true },
    { key: "device_peak_bytes", label: "Peak in the arena", format: formatBytes, log: true, binary: true },
    { key: "host_peak_bytes", label: "Host memory", format: formatBytes, binary: true },
    { key: "disk_peak_bytes", label: "On the disk", format: formatBytes, binary: true, needsDisk: true },
    { key: "read_bytes", label: "Read in a step", format: formatBytes, binary: true, needsDisk: true },
    { key: "write_bytes", label: "Written in a step", format: formatBytes, binary: true, needsDisk: true },
    { key: "copied_bytes", label: "Copied in a step", format: formatBytes, binary: true },
    { key: "replays", label: "Replays", format: formatCount },
    { key: "joules_per_sample", label: "Energy a sample", format: formatJoules },
];

/** The number that a flag's value stands for, with its sort of unit; null for a name. */
function quantityOf(value) {
    const match = /^([\d.]+(?:e[+-]?\d+)?)\s*(?:([kmgt])(i?))?(b|hz|%)?(\/s)?$/i.exec(String(value));
    if (!match) {
        return null;
    }
    const [, digits, prefix, binary, unit = ""] = match;
    const base = binary || !unit ? 1024 : 1000;
    const amount = Number(digits) * base ** (prefix ? "kmgt".indexOf(prefix.toLowerCase()) + 1 : 0);
    return { amount, isShare: unit === "%" };
}

/** A name speaks for itself, and a number needs its axis. */
function nameOf(axis, value) {
    return quantityOf(value) || value === "none" ? `${axis.label} ${value}` : value;
}

class Sweep {
    constructor(data) {
        this.facts = data.facts;
        this.points = recordsOf(data.points);
        for (const point of this.points) {
            point.copied_bytes = point.status === "ok" ? point.out_bytes + point.in_bytes : null;
        }
        const all = data.points.columns.slice(0, this.facts.axis_count).map((key) =>
            ({ key, label: key.replaceAll("_", " "), values: [...new Set(this.points.map((point) => point[key]))] }));
        this.fixed = all.filter((axis) => axis.values.length === 1);
        this.varied = all.filter((axis) => axis.values.length > 1);
        this.metrics = METRICS.filter(({ key, needsDisk }) =>
            this.points.some((point) => (needsDisk ? point[key] > 0 : point[key] !== null)));
    }

    axis(key) {
        return this.varied.find((axis) => axis.key === key);
    }

    /** The first of these metrics that has values. */
    metric(...keys) {
        return keys.map((key) => this.metrics.find((metric) => metric.key === key)).find(Boolean) ?? this.metrics[0];
    }

    /** What a sweep over these axes is most likely about. */
    firstView() {
        const numeric = this.varied.filter((axis) => axis.values.every(quantityOf));
        const across = this.axis("clock") ?? this.axis("budget") ?? numeric.at(-1) ?? this.varied.at(-1);
        const others = this.varied.filter((axis) => axis !== across);
        const down = others.find((axis) => axis.key === "policy") ??
            numeric.filter((axis) => axis !== across).at(-1) ?? others.at(-1) ?? null;
        const [least, most] = extent(this.points.map((point) => point.unconstrained_bytes));
        const isAboutPlans = ["budget", "policy", "link_speed"].some((key) => this.axis(key));
        let keys = isAboutPlans ? ["slowdown", "step_seconds"] : ["samples_per_s", "step_seconds"];
        keys = this.axis("clock") ? ["joules_per_sample", "step_seconds"] : keys;
        const heatKeys = most > least && !this.axis("budget") ? ["flop_utilization", "unconstrained_bytes"]
            : [keys[0], this.axis("clock") ? "step_seconds" : "copied_bytes"];
        return { across, down, metric: this.metric(...keys), heated: [...new Set(heatKeys.map((key) => this.metric(key)))] };
    }

    /** The points for each combination of the axes that the view does not show. */
    facets({ across, down }) {
        const rest = this.varied.filter((axis) => axis !== across && axis !== down);
        return [...groupBy(this.points, (point) => rest.map((axis) => nameOf(axis, point[axis.key])).join(", "))];
    }

    describe(point) {
        return {
            title: this.varied.map((axis) => nameOf(axis, point[axis.key])).join(", "),
            rows: this.metrics.map(({ key, label, format }) => point[key] !== null && [label, format(point[key])]),
            note: point.message || `Limited by ${point.limit}`,
        };
    }
}

/** Numbers lie where they belong, and names side by side. */
function placesOf(axis) {
    const quantities = axis.values.map(quantityOf);
    const isNumeric = quantities.every((each) => each && each.isShare === quantities[0].isShare);
    const places = quantities.map((each, index) => (isNumeric ? each.amount : index));
    const [least, most] = extent(places);
    const marks = places.map((place, index) => [place, String(axis.values[index])]).sort((a, b) => a[0] - b[0]);
    const gaps = marks.slice(1).map(([place], index) => place - marks[index][0]);
    const [narrowest, widest] = extent(gaps);
    const log = isNumeric && least > 0 && most / least >= 4 && widest > 2 * narrowest;
    return { isNumeric, placeOf: new Map(axis.values.map((value, index) => [value, places[index]])), marks, log };
}

function linePlot(sweep, view, points) {
    const { across, down, metric } = view;
    const { isNumeric, placeOf, marks, log } = placesOf(across);
    const series = (down?.values ?? [null]).map((value, index) => ({
        label: down ? nameOf(down, value) : metric.label,
        color: seriesColor(index),
        dashes: index >= 10 ? [6, 3] : undefined,
        joined: isNumeric,
        points: points.filter((point) => point[metric.key] !== null && (!down || point[down.key] === value))
            .map((point) => ({ x: placeOf.get(point[across.key]), y: point[metric.key], radius: isNumeric ? 2.8 : 5, point }))
            .sort((a, b) => a.x - b.x),
    }));
    const values = sweep.points.map((point) => point[metric.key]);
    const [least, most] = extent(values);
    return new Plot({
        label: `${metric.label} by ${across.label}`,
        series,
        height: 320,
        x: Axis.around(marks.map(([place]) => place), { marks, log, title: across.label }),
        y: Axis.around(values, { ...metric, log: metric.log && most > 3 * least }),
        describe: ({ point }) => sweep.describe(point),
    });
}

/** All maps of one metric share their scale. */
function heatMap(sweep, { across, down }, metric, points) {
    const scaled = (value) => (metric.log ? Math.log(value) : value);
    const [least, most] = extent(sweep.points.map((point) => point[metric.key])).map(scaled);
    const cellOf = (point) => {
        const value = point?.[metric.key] ?? null;
        const cell = element("td", value === null ? (point && point.status !== "ok" ? "✕" : "") : metric.format(value));
        const level = Math.round((HEAT_LEVELS - 1) * (scaled(value) - least) / (most - least || 1));
        cell.className = value === null ? "empty" : `heat-${level}`;
        return point ? withTooltip(cell, () => sweep.describe(point)) : cell;
    };
    const rows = (down?.values ?? [null]).map((downValue) => element("tr", element("th", String(downValue ?? "")),
        across.values.map((value) =>
            cellOf(points.find((point) => point[across.key] === value && (!down || point[down.key] === downValue))))));
    const corner = element("th.corner", down ? `${down.label} ↓  ${across.label} →` : `${across.label} →`);
    const head = element("tr", corner, across.values.map((value) => element("th", String(value))));
    return element("div.scroller", element(`table.heat.${metric.isBetterHigh ? "gain" : "cost"}`, head, rows));
}

function facetGrid(sweep, view, draw) {
    const facets = sweep.facets(view);
    const shown = facets.slice(0, MOST_FACETS).map(([title, points]) =>
        element("div.facet", title ? element("h3", title) : null, draw(points)));
    const left = facets.length - shown.length;
    return [element("div.facets", shown), left > 0 ? element("p.note", `${left} more are only in the table.`) : ""];
}

function sweepCharts(sweep) {
    const view = sweep.firstView();
    const root = element("div.stack");
    const metricChooser = (chosen, change) =>
        chooser("Show", sweep.metrics.map((metric) => [metric, metric.label]), chosen, (metric) => {
            change(metric);
            draw();
        });
    // An axis that is already the other one changes places with this.
    const axisChooser = (label, role, otherRole) =>
        chooser(label, sweep.varied.map((axis) => [axis, axis.label]), view[role], (axis) => {
            Object.assign(view, view[otherRole] === axis ? { [otherRole]: view[role] } : {}, { [role]: axis });
            draw();
        });

    function draw() {
        const lines = card("lines", `${view.metric.label} by ${view.across.label}`, null,
            element("div.toolbar",
                metricChooser(view.metric, (metric) => Object.assign(view, { metric })),
                view.down ? [axisChooser("Across", "across", "down"), axisChooser("A line for each", "down", "across")] : null,
                element("span.note", ZOOM_HINT)),
            facetGrid(sweep, view, (points) => {
                const plot = linePlot(sweep, view, points);
                return element("div", view.down ? plot.legend() : null, plot.root);
            }));
        const maps = view.heated.map((metric, index) => card(`heat-${index}`, metric.label, null,
            element("div.toolbar", metricChooser(metric, (chosen) => view.heated.splice(index, 1, chosen)),
                sweep.points.some((point) => point.status !== "ok") ? element("span.note", "✕ has no plan.") : null),
            facetGrid(sweep, view, (points) => heatMap(sweep, view, metric, points))));
        root.replaceChildren(...(sweep.facts.family ? [...maps, lines] : [lines, ...maps]));
    }

    draw();
    return root;
}

function sweepTable(sweep) {
    return new DataTable({
        records: sweep.points,
        searchedKeys: [...sweep.varied.map(({ key }) => key), "status", "limit"],
        noun: "point",
        pageLength: 25,
        columns: [
            ...sweep.varied.map(({ key, label }) => ({ key, label: capitalized(label), style: "name" })),
            ...sweep.metrics,
            { key: "limit", label: "Limit", render: (point) => point.limit || point.status.replaceAll("_", " ") },
        ],
    });
}

function sweepPage(data) {
    const sweep = new Sweep(data);
    const { facts } = sweep;
    const measured = { label: "Measured on this device", meaning: "Each point was trained for a few steps and timed." };
    const basis = { measured, trace: BASES.trace }[sweep.points.find((point) => point.basis)?.basis] ?? BASES.estimated;
    const fixed = new Map(sweep.fixed.map((axis) => [axis.key, axis.values[0]]));
    const subject = facts.family ? `the ${facts.family} family` : fixed.get("model") ?? (facts.trace || "models");
    const title = `A sweep of ${subject}${fixed.has("machine") ? ` on ${fixed.get("machine")}` : ""}`;
    const count = sweep.points.length < facts.point_count ? `${sweep.points.length} of ` : "";
    const subtitle = [
        `${count}${counted(facts.point_count, "point")} over ${sweep.varied.map((axis) => axis.label).join(", ") || "nothing"}`,
        ...sweep.fixed.filter(({ key }) => key !== "model" && key !== "machine").map((axis) => `${axis.label} ${axis.values[0]}`),
    ];
    return [
        pageHeader(title, subtitle.join("  ·  "), basis),
        sweep.varied.length > 0 && sweep.metrics.length > 0 ? sweepCharts(sweep) : null,
        card("points", "All points", null, sweepTable(sweep).root),
        pageFooter(facts, basis.meaning),
    ];
}
