// Quantities as people read them. The build joins the files of this folder into one script, in the order that
// cli/CMakeLists.txt gives, so each may use what the earlier ones define.
"use strict";

const NO_VALUE = "–";

function significant(number, digits = 3) {
    return String(Number(number.toPrecision(digits)));
}

/** Makes a format that steps through `units`, each `base` times the one before. The first is `smallest`. */
function scaledFormat(units, base, smallest = 1) {
    return (quantity, digits = 3) => {
        if (!Number.isFinite(quantity)) {
            return NO_VALUE;
        }
        if (quantity === 0) {
            return "0";
        }
        let scaled = quantity / smallest;
        let unit = 0;
        while (Math.abs(scaled) >= base - 0.5 && unit + 1 < units.length) {
            scaled /= base;
            unit++;
        }
        return `${significant(scaled, scaled >= 1000 ? Math.max(digits, 4) : digits)} ${units[unit]}`.trim();
    };
}

function metricFormat(unit) {
    return scaledFormat(["µ", "m", "", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit), 1000, 1e-6);
}

const formatBytes = scaledFormat(["B", "KiB", "MiB", "GiB", "TiB", "PiB"], 1024);
const formatSeconds = scaledFormat(["ns", "µs", "ms", "s"], 1000, 1e-9);
const formatQuantity = scaledFormat(["", "k", "M", "G", "T"], 1000);
const formatFlops = metricFormat("FLOP");
const formatFlopRate = metricFormat("FLOP/s");
const formatByteRate = metricFormat("B/s");
const formatJoules = metricFormat("J");

function formatNumber(number, digits = 4) {
    return Number.isFinite(number) ? significant(number, digits) : NO_VALUE;
}

function formatCount(count) {
    return Number.isFinite(count) ? count.toLocaleString("en-US") : NO_VALUE;
}

function formatShare(share) {
    if (!Number.isFinite(share)) {
        return NO_VALUE;
    }
    return share > 0 && share < 0.001 ? "< 0.1%" : `${(100 * share).toFixed(share < 0.0995 && share > 0 ? 1 : 0)}%`;
}

/** With `digits`, as for an axis, it drops the zeros at the end. */
function formatFactor(factor, digits) {
    if (!Number.isFinite(factor)) {
        return NO_VALUE;
    }
    return `${digits || factor >= 10 ? significant(factor, digits) : factor.toFixed(factor < 1.01 ? 3 : 2)}×`;
}

function counted(count, noun) {
    return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function capitalized(text) {
    return text.charAt(0).toUpperCase() + text.slice(1);
}

function clamp(value, least, most) {
    return Math.min(Math.max(value, least), most);
}

/** The least and the most of the finite values. Math.min cannot take as many arguments as a trace has ops. */
function extent(values) {
    let least = Infinity;
    let most = -Infinity;
    for (const value of values) {
        if (Number.isFinite(value)) {
            least = Math.min(least, value);
            most = Math.max(most, value);
        }
    }
    return least <= most ? [least, most] : [1, 1];
}

function groupBy(items, keyOf) {
    const groups = new Map();
    for (const item of items) {
        const key = keyOf(item);
        if (!groups.has(key)) {
            groups.set(key, []);
        }
        groups.get(key).push(item);
    }
    return groups;
}

function sum(items, valueOf) {
    return items.reduce((total, item) => total + valueOf(item), 0);
}

/** A table of the page's data as objects. Each knows its `id`, which is its index. */
function recordsOf(table) {
    return table.rows.map((cells, id) => {
        const record = { id };
        table.columns.forEach((key, column) => {
            record[key] = cells[column];
        });
        return record;
    });
}
