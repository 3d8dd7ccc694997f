// Memory over time, by kind of tensor: as planned, and as it would be without a budget.

/** The bytes of each kind after each moment at which they change. A stay has `kind`, `bytes`, `start` and `end`. */
function levelsOf(stays) {
    const columns = new Map([...KINDS.keys()].map((kind, column) => [kind, column]));
    const changes = stays.flatMap(({ kind, bytes, start, end }) =>
        [[start, columns.get(kind), bytes], [end, columns.get(kind), -bytes]]);
    changes.sort((a, b) => a[0] - b[0]);
    const levels = [];
    const bytes = new Array(KINDS.size).fill(0);
    let total = 0;
    changes.forEach(([moment, column, change], index) => {
        bytes[column] += change;
        total += change;
        if (changes[index + 1]?.[0] !== moment) {
            levels.push({ moment, total, bytes: bytes.slice() });
        }
    });
    return levels;
}

function plannedLevels(step) {
    return levelsOf(step.blocks.map((block) => ({ ...block, kind: step.kindOf(block) })));
}

/** The ops run in the trace's order, and are stretched to the length of the planned step. */
function neededLevels(step) {
    const stretch = step.facts.seconds / (step.facts.compute_seconds || 1);
    const starts = [0];
    step.ops.forEach((op, index) => starts.push(starts[index] + op.seconds * stretch));
    const tensors = step.tensors.filter((tensor) => tensor.first_op >= 0).map(({ kind, bytes, first_op, last_op }) =>
        ({ kind, bytes, start: starts[first_op], end: starts[last_op + 1] }));
    const workspaces = step.ops.filter((op) => op.workspace_bytes > 0).map((op) =>
        ({ kind: "workspace", bytes: op.workspace_bytes, start: starts[op.id], end: starts[op.id + 1] }));
    return levelsOf([...tensors, ...workspaces]);
}

class MemoryChart extends Chart {
    constructor(step) {
        const y = new Axis(0, 1, { format: formatBytes, binary: true });
        super({ x: step.time, y, height: 190, label: "Memory over time by kind", showsX: false });
        this.step = step;
        this.show("planned");
    }

    /** `view` is "planned" or "needed". */
    show(view) {
        this.isPlanned = view === "planned";
        this.levels = this.isPlanned ? plannedLevels(this.step) : neededLevels(this.step);
        this.y.setRange(0, this.step.heightFor(extent(this.levels.map((level) => level.total))[1]));
    }

    /** The fullest level within a column of pixels, so that no peak falls between two. */
    levelAt(x) {
        const indexAt = (edge) =>
            lastIndexUpTo(this.levels.length, (index) => this.levels[index].moment, this.x.valueAt(edge / this.width));
        let fullest = null;
        for (let index = Math.max(indexAt(x), 0), last = indexAt(x + 1); index <= last; index++) {
            fullest = !fullest || this.levels[index].total > fullest.total ? this.levels[index] : fullest;
        }
        return fullest;
    }

    /** From the top of the stack down, each kind is painted over the one above it. */
    paint(context) {
        const columns = Array.from({ length: this.width }, (_, x) => this.levelAt(x));
        const tops = columns.map((level) => level?.total ?? 0);
        [...KINDS.keys()].reverse().forEach((kind, fromTop) => {
            context.beginPath();
            context.moveTo(0, this.height);
            columns.forEach((level, x) => {
                context.lineTo(x, this.toY(tops[x]));
                context.lineTo(x + 1, this.toY(tops[x]));
                tops[x] -= level?.bytes[KINDS.size - 1 - fromTop] ?? 0;
            });
            context.lineTo(this.width, this.height);
            context.fillStyle = theme.color(kind);
            if (columns.some((level) => level?.bytes[KINDS.size - 1 - fromTop] > 0)) {
                context.fill();
            }
        });
        this.step.paintBudget(this, context);
    }

    find(x) {
        const level = this.levelAt(Math.floor(x));
        if (!level?.total) {
            return null;
        }
        const moment = this.x.valueAt(x / this.width);
        const run = this.isPlanned ? this.step.runAt(moment) : null;
        const rows = [...KINDS].map(([kind, label], column) =>
            level.bytes[column] > 0 && [label, formatBytes(level.bytes[column]), kind]);
        return {
            title: this.isPlanned ? `${formatBytes(level.total)} at ${formatSeconds(moment)}`
                : `${formatBytes(level.total)} without a budget`,
            rows: rows.reverse(),
            note: run && `${moment <= run.end ? "During" : "After"} ${this.step.subjectOf(run).name}`,
            box: { x, y: 0, width: 0, height: this.height },
        };
    }
}
