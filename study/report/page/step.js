// The data of a report, joined up, and what its charts share: names, colours and the axis of time.

const KINDS = new Map([
    ["parameter", "weights"],
    ["optimizer", "optimizer"],
    ["buffer", "buffers"],
    ["input", "inputs"],
    ["activation", "activations"],
    ["gradient", "gradients"],
    ["output", "outputs"],
    ["workspace", "workspace"],
]);
const DECISIONS = new Map([["keep", "kept"], ["swap", "swapped"], ["recompute", "recomputed"]]);
const [COMPUTE, OUT, IN, DISK] = [0, 1, 2, 3];

class Step {
    constructor(data) {
        this.facts = data.facts;
        this.tensors = recordsOf(data.tensors);
        this.ops = recordsOf(data.ops);
        this.spans = recordsOf(data.spans);
        this.blocks = recordsOf(data.blocks);
        this.curves = recordsOf(data.curves);
        this.history = recordsOf(data.history);
        // In a trace that names no layers, what an op makes goes under the op's name.
        for (const tensor of this.tensors.filter(({ kind }) => ["activation", "gradient", "output"].includes(kind))) {
            tensor.layer ||= this.ops[tensor.first_op]?.name ?? "";
        }
        this.queues = [COMPUTE, OUT, IN, DISK].map((queue) => this.spans.filter((span) => span.queue === queue))
            .filter((spans, queue) => queue !== DISK || spans.length > 0);
        this.isEstimated = this.facts.basis === "estimated";
        this.isTimed = this.facts.timed_seconds > 0;
        // A measured step that is far longer would squeeze the plan into a corner, so it gets an axis of its own.
        const { seconds, timed_seconds } = this.facts;
        const axisUpTo = (end) => new Axis(0, end, { format: formatSeconds });
        const sharesTime = timed_seconds <= 1.25 * seconds;
        this.time = axisUpTo(sharesTime ? Math.max(seconds, timed_seconds) : seconds);
        this.measuredTime = sharesTime ? this.time : axisUpTo(timed_seconds);
    }

    /** The op that a span runs, or the tensor that it copies. */
    subjectOf(span) {
        return span.queue === COMPUTE ? this.ops[span.index] : this.tensors[span.index];
    }

    kindOf(block) {
        return block.tensor < 0 ? "workspace" : this.tensors[block.tensor].kind;
    }

    /** The last run to have started by then, if any has. */
    runAt(moment) {
        const runs = this.queues[COMPUTE];
        return runs[lastIndexUpTo(runs.length, (index) => runs[index].start, moment)];
    }

    /** A bar's parts for some tensors. */
    static partsByKind(tensors) {
        const groups = groupBy(tensors, (tensor) => tensor.kind);
        return [...KINDS].map(([kind, label]) =>
            ({ label, color: kind, amount: sum(groups.get(kind) ?? [], (tensor) => tensor.bytes) }));
    }

    /** The bytes that a chart must span to show `peak`, and the budget too unless that would dwarf it. */
    heightFor(peak) {
        const budget = this.facts.budget_bytes;
        return 1.09 * (budget <= 2.5 * peak ? Math.max(peak, budget) : peak);
    }

    paintBudget(chart, context) {
        const budget = this.facts.budget_bytes;
        if (this.facts.is_unlimited) {
            return;
        }
        const y = chart.toY(budget);
        chart.stroke(context, [[0, y], [chart.width, y]], "text", { width: 1, dashes: [5, 3] });
        const label = `budget ${formatBytes(budget)}${y < 0 ? " ↑" : ""}`;
        chart.tag(context, label, chart.width, Math.max(y - 9, 0), { align: "right" });
    }
}

/** Of `count` values that rise, the index of the last that is no more than `limit`, or -1. */
function lastIndexUpTo(count, valueAt, limit) {
    let low = 0;
    for (let high = count; low < high;) {
        const middle = (low + high) >> 1;
        if (valueAt(middle) <= limit) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low - 1;
}
