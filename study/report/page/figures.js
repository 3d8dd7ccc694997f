// The report's plots: policies, the roofline, and a run against its prediction.

const OP_CLASSES = new Map([
    ["matmul", { label: "matrix products", color: "series-0" }],
    ["conv", { label: "convolutions", color: "series-1" }],
    ["attention", { label: "attention", color: "series-3" }],
    ["light", { label: "light ops", color: "series-2" }],
    ["other", { label: "other ops", color: "series-9" }],
]);

function policiesCard(step) {
    const { facts } = step;
    const title = "What a smaller budget costs";
    const pointOf = (plan) => ({ x: plan.budget_bytes, y: plan.seconds / facts.compute_seconds, plan });
    if (step.curves.length === 0 || !(facts.compute_seconds > 0)) {
        return card("policies", title, "No policies were compared.");
    }
    const series = [...groupBy(step.curves, (plan) => plan.policy)].map(([label, plans], index) =>
        ({ label, color: seriesColor(index), joined: true, points: plans.map(pointOf) }));
    const own = {
        budget_bytes: Math.min(facts.budget_bytes, facts.unconstrained_bytes),
        seconds: facts.seconds,
        out_bytes: facts.program_out_bytes,
        in_bytes: facts.program_in_bytes,
        replays: facts.program_replays,
    };
    series.push({ label: "this plan", color: "text", ringed: true, points: [pointOf(own)] });
    const points = series.flatMap((each) => each.points);
    const plot = new Plot({
        label: title,
        series,
        x: Axis.around(points.map((point) => point.x), { log: true, binary: true, format: formatBytes, title: "budget" }),
        y: Axis.around([1, 1.05, ...points.map((point) => point.y)], { log: true, format: formatFactor }),
        describe: ({ x, y, plan }, { label }) => ({
            title: `${label} in ${formatBytes(x)}`,
            rows: [
                ["of the need", formatShare(x / facts.unconstrained_bytes)],
                ["slowdown", formatFactor(y)],
                ["step", formatSeconds(plan.seconds)],
                ["copies", formatBytes(plan.out_bytes + plan.in_bytes)],
                ["replays", formatCount(plan.replays)],
            ],
        }),
    });
    const note = "The predicted step over its compute. A line ends where its policy finds no plan. " +
        "These plans come from a quick search, so a full one may be faster.";
    return card("policies", title, note, plot.legend(), plot.root);
}

/** Ops that do the same work are one dot, whose area shows their share of the time. */
function opSeries(ops, placeOf) {
    const total = sum(ops, (op) => op.seconds);
    const classes = groupBy(ops, (op) => op.class);
    return [...OP_CLASSES].filter(([key]) => classes.has(key)).map(([key, style]) => {
        const groups = groupBy(classes.get(key), (op) => `${op.flops} ${op.traffic_bytes} ${op.seconds}`);
        const points = [...groups.values()].map((alike) => {
            const share = alike.length * alike[0].seconds / total;
            return { ...placeOf(alike), radius: 2.5 + 16 * Math.sqrt(share), op: alike[0], count: alike.length, share };
        });
        return { ...style, opacity: 0.65, points };
    });
}

function describeOps({ op, count, share }, rows) {
    return {
        title: op.name,
        rows: [...rows, ["of the compute", formatShare(share)]],
        note: count > 1 ? `And ${counted(count - 1, "op")} like it` : null,
    };
}

function rooflineCard(step) {
    const { facts } = step;
    const title = "Roofline of the ops";
    const ops = step.ops.filter((op) => op.flops > 0 && op.seconds > 0 && op.traffic_bytes > 0);
    if (ops.length === 0) {
        return card("roofline", title, "The trace does not count the FLOPs of its ops, so there is none to draw.");
    }
    const series = opSeries(ops, ([op]) => ({ x: op.flops / op.traffic_bytes, y: op.flops / op.seconds }));
    const points = series.flatMap((each) => each.points);
    const flopRate = facts.peak_flops_per_s ?? extent(points.map((point) => point.y))[1];
    const byteRate = facts.peak_bytes_per_s ?? extent(points.map((point) => point.y / point.x))[1];
    const ridge = flopRate / byteRate;
    // Ops on a few bytes are all launch, and would squeeze the rest into a corner.
    const telling = points.filter((point) => point.share >= 1e-4);
    const plot = new Plot({
        label: title,
        series,
        left: 84,
        x: Axis.around([ridge / 2, ridge * 2, ...telling.map((point) => point.x)], { log: true, title: "FLOPs a byte" }),
        y: Axis.around([flopRate * 1.8, ...telling.map((point) => point.y)], { log: true, format: formatFlopRate }),
        underlay: (chart, context) => {
            const [left, right] = [Math.min(chart.x.valueAt(0), ridge), Math.max(chart.x.valueAt(1), ridge)];
            const roof = [[left, left * byteRate], [ridge, flopRate], [right, flopRate]];
            chart.stroke(context, roof.map(([x, y]) => [chart.toX(x), chart.toY(y)]), "muted");
            const corner = { x: chart.toX(ridge), y: chart.toY(flopRate) };
            chart.tag(context, formatFlopRate(flopRate), corner.x + 4, corner.y - 12, { color: "muted" });
            chart.tag(context, formatByteRate(byteRate), chart.toX(ridge / 4) - 6, chart.toY(flopRate / 4) - 10,
                { color: "muted", align: "right" });
        },
        describe: (point) => describeOps(point, [
            ["takes", formatSeconds(point.op.seconds)],
            [formatFlops(point.op.flops), formatFlopRate(point.y)],
            [formatBytes(point.op.traffic_bytes), formatByteRate(point.y / point.x)],
        ]),
    });
    const note = "Ops under the slope are limited by memory, and under the flat by arithmetic. Larger dots take " +
        `more of the step. The roof is ${facts.peak_flops_per_s ? "the machine's peak" : "the best that any op reaches"}.`;
    return card("roofline", title, note, plot.legend(), plot.root);
}

function historyPlot(step, label, series, yOptions) {
    const values = series.flatMap((each) => each.points.map((point) => point.y));
    return new Plot({
        label,
        series,
        height: 230,
        left: 56,
        x: Axis.around(step.history.map((entry) => entry.step), { whole: true, format: formatCount, title: "step" }),
        y: Axis.around(values, yOptions),
        describe: ({ entry }) => ({
            title: entry.steps > 1 ? `Mean of steps ${entry.step - entry.steps + 1} to ${entry.step}` : `Step ${entry.step}`,
            rows: [
                ["loss", formatNumber(entry.loss, 5)],
                ["measured", formatSeconds(entry.seconds)],
                ["predicted", formatSeconds(entry.predicted_seconds)],
            ],
        }),
    });
}

function opTimesCard(step) {
    const title = "Ops, predicted and measured";
    const ops = step.ops.filter((op) => op.seconds > 0 && op.measured_seconds > 0);
    if (ops.length === 0) {
        return card("op-times", title, "No step was timed under the last plan. Take a few more steps.");
    }
    const series = opSeries(ops, (alike) =>
        ({ x: alike[0].seconds, y: sum(alike, (op) => op.measured_seconds) / alike.length }));
    const values = series.flatMap((each) => each.points.flatMap((point) => [point.x, point.y]));
    const plot = new Plot({
        label: title,
        series,
        height: 230,
        left: 56,
        x: Axis.around(values, { log: true, format: formatSeconds, title: "predicted" }),
        y: Axis.around(values, { log: true, format: formatSeconds }),
        underlay: (chart, context) =>
            chart.stroke(context, extent(values).map((value) => [chart.toX(value), chart.toY(value)]), "muted"),
        describe: (point) => describeOps(point, [["predicted", formatSeconds(point.x)], ["measured", formatSeconds(point.y)]]),
    });
    return card("op-times", title, "An op above the line took longer than predicted.", plot.legend(), plot.root);
}

function runCards(step) {
    const lineOf = (key, label, color, dashes) => ({
        label,
        color,
        dashes,
        joined: true,
        points: step.history.filter((entry) => entry[key] !== null).map((entry) => ({ x: entry.step, y: entry[key], entry })),
    });
    const loss = historyPlot(step, "Loss", [lineOf("loss", "training loss", "series-0")], {});
    const times = historyPlot(step, "Step times",
        [lineOf("seconds", "measured", "series-0"), lineOf("predicted_seconds", "predicted", "series-1", [5, 3])],
        { format: formatSeconds, fromZero: true });
    return element("div.columns.three",
        card("loss", "Loss", `It ends at ${formatNumber(step.history.at(-1).loss, 5)}.`, loss.legend(), loss.root),
        card("step-times", "Steps, predicted and measured", "The first two predictions are estimates.", times.legend(), times.root),
        opTimesCard(step));
}
