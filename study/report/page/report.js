// The page of one plan: the answer first, then the step in time, then the details.

const BASES = {
    estimated: {
        label: "Estimated times",
        meaning: "Nothing was run. Sizes come from the model's shapes, and all times and energies are estimates.",
    },
    profiled: {
        label: "Measured on this device",
        meaning: "The ops were timed on this device. A predicted time is the plan's, simulated from those.",
    },
    trace: {
        label: "Predicted from a trace",
        meaning: "Nothing was run. The step is simulated from the times of the trace's ops.",
    },
};

function reportSubtitle(step) {
    const { facts } = step;
    const sample = facts.sequence > 0 ? `${formatCount(facts.sequence)} tokens`
        : `${facts.image_height} × ${facts.image_width} pixels`;
    const batches = facts.micro_batches > 1 ? `${facts.micro_batches} batches` : "a batch";
    const job = !facts.device ? [] : [
        `${formatQuantity(facts.parameters)} parameters`,
        `${batches} of ${formatCount(facts.batch)}, each ${sample}`,
        `${facts.dtype}, ${facts.optimizer}`,
        facts.device_description,
    ];
    return [...job, facts.policy ? `policy ${facts.policy}` : "a saved plan", counted(step.ops.length, "op")].join("  ·  ");
}

function headline(step) {
    const { facts } = step;
    const strong = (text) => element("strong", text);
    const decided = groupBy(step.tensors, (tensor) => tensor.decision);
    const means = [["swap", "swapping"], ["recompute", "recomputing"]]
        .filter(([decision]) => decided.has(decision))
        .map(([decision, verb]) => element(`mark.${decision}`, `${verb} ${formatBytes(sum(decided.get(decision), (tensor) => tensor.bytes))}`));
    const need = ["A step needs ", strong(formatBytes(facts.need_bytes))];
    const room = strong(formatBytes(facts.budget_bytes));
    if (means.length === 0) {
        const fit = facts.is_unlimited ? [", and there is no budget."] : [", and fits in ", room, " as it is."];
        return element("p.headline", need, fit, " Nothing is swapped or recomputed.");
    }
    const loss = facts.slowdown < 2 ? `${formatShare(facts.slowdown - 1)} slower` : `${formatFactor(facts.slowdown)} as slow`;
    const cost = Number.isFinite(facts.slowdown)
        ? [`, which is ${step.isEstimated ? "estimated" : "predicted"} to make it `, strong(loss)] : [];
    return element("p.headline", need, ". It fits in ", room, " by ", means[0], means[1] ? [" and ", means[1]] : null, cost, ".");
}

function energyTile(facts) {
    const samples = facts.batch * facts.micro_batches;
    if (facts.joules_per_step) {
        return tile("Energy a step, measured", formatJoules(facts.joules_per_step),
            `${formatJoules(facts.joules_per_step / samples)} a sample, by ${facts.meter.toUpperCase()}`);
    }
    if (facts.estimated_joules_per_step) {
        return tile("Energy a step, estimated", formatJoules(facts.estimated_joules_per_step),
            `${formatJoules(facts.estimated_joules_per_sample)} a sample`);
    }
    return facts.meter ? tile("Energy", NO_VALUE, facts.meter === "none" ? "there is no meter" : "the run was too short") : null;
}

function tierTiles(facts) {
    const outOf = (budget) => (budget ? `of ${formatBytes(budget)}; ` : "");
    const usesDisk = facts.read_bytes > 0 || facts.write_bytes > 0;
    return [
        tile(facts.host_is_disk ? "In the swap file" : "On the host", formatBytes(facts.host_peak_bytes),
            `${outOf(facts.host_budget_bytes)}${formatBytes(facts.out_bytes)} out, ${formatBytes(facts.in_bytes)} in`),
        usesDisk ? tile("On the disk", formatBytes(facts.disk_peak_bytes),
            `${outOf(facts.disk_budget_bytes)}${formatBytes(facts.read_bytes)} read, ${formatBytes(facts.write_bytes)} written`) : null,
        facts.in_file_bytes > 0 ? tile("In the model's files", formatBytes(facts.in_file_bytes), "frozen, and read in place") : null,
    ];
}

function tiles(step) {
    const { facts } = step;
    const predicted = step.isEstimated ? "estimated" : "predicted";
    const bound = facts.bound_seconds;
    const speed = facts.estimated_tokens_per_s ? `${formatQuantity(facts.estimated_tokens_per_s)} tokens`
        : `${formatQuantity(facts.batch * facts.micro_batches / facts.update_seconds)} samples`;
    return element("div.tiles",
        tile("Peak in the arena", formatBytes(facts.device_peak_bytes), `${formatBytes(facts.largest_op_bytes)} at the least`),
        tierTiles(facts),
        facts.step_seconds > 0
            ? tile("Step, measured", formatSeconds(facts.step_seconds), `${formatSeconds(facts.update_seconds)} ${predicted}`)
            : tile(`Step, ${predicted}`, formatSeconds(facts.update_seconds), bound ? `the bound is ${formatSeconds(bound)}` : ""),
        tile(`Slowdown, ${predicted}`, formatFactor(facts.slowdown), `${counted(facts.replays, "op")} replayed`),
        facts.flop_utilization
            ? tile("Of peak FLOP/s, estimated", formatShare(facts.flop_utilization), `${speed} a second`) : null,
        energyTile(facts));
}

function keysOf(parts, format, leastAmount) {
    return legend(parts.filter((part) => part.amount > leastAmount).map((part) => ({ ...part, value: format(part.amount) })));
}

function needCard(step) {
    const { facts } = step;
    const need = facts.unconstrained_bytes;
    const parts = Step.partsByKind(step.tensors.filter((tensor) => tensor.at_peak));
    parts.at(-1).amount = need - sum(parts, (part) => part.amount);
    const showsBudget = !facts.is_unlimited && facts.budget_bytes <= 4 * need;
    const bar = dividedBar(parts, formatBytes, {
        length: showsBudget ? Math.max(need, facts.budget_bytes) : need,
        marker: showsBudget ? { amount: facts.budget_bytes, label: `budget ${formatBytes(facts.budget_bytes)}` } : null,
    });
    return card("need", "What fills the memory", null, bar, keysOf(parts, formatBytes, need / 500));
}

function timeCard(step) {
    const { facts } = step;
    const parts = [
        { label: "compute", color: "backward", amount: facts.update_compute_seconds },
        { label: "replays", color: "recompute", amount: facts.replay_seconds },
        { label: "waits for copies", color: "stall", amount: facts.stall_seconds - facts.disk_stall_seconds },
        { label: "waits for the disk", color: "write", amount: facts.disk_stall_seconds },
    ];
    const marker = facts.bound_seconds > 0
        ? { amount: facts.bound_seconds, label: `no plan beats ${formatSeconds(facts.bound_seconds)}` } : null;
    return card("time", "Where the time goes", null, dividedBar(parts, formatSeconds, { marker }),
        keysOf(parts, formatSeconds, 0), element("p.note", `Limited by ${facts.verdict}.`));
}

function stepCard(step, arena) {
    const memory = new MemoryChart(step);
    const panel = (id, title, chart, ...aside) => {
        const made = element("div.panel", element("div.caption", element("h3", title), ...aside), chart.root);
        made.id = id;
        return made;
    };
    const kinds = new Set(step.blocks.map((block) => step.kindOf(block)));
    const kindKeys = [...KINDS].filter(([kind]) => kinds.has(kind) && kind !== "output").map(([color, label]) => ({ color, label }));
    const decisionKeys = [...DECISIONS, ["workspace", "workspace"]].filter(([color]) => arena.groups.has(color))
        .map(([color, label]) => ({ color, label }));
    const queues = new QueueChart(step, false);
    const colors = new Set(queues.lanes.flat().map((item) => item.color));
    const queueKeys = [["forward", "forward"], ["backward", "backward"], ["update", "update"], ["other", "op"],
        ["recompute", "replay"], ["stall", "stall"], ["swap", "copy"], ["write", "write to disk"]]
        .filter(([color]) => colors.has(color)).map(([color, label]) => ({ color, label }));

    const measuredTitle = `Queues, measured${step.measuredTime === step.time ? "" : ", on a longer scale"}`;
    const tools = element("div.toolbar.zoom", element("span.note", ZOOM_HINT),
        button("−", "Zoom out", () => step.time.zoom(0.5)),
        button("+", "Zoom in", () => step.time.zoom(2)),
        button("Reset", "Show the whole step", () => arena.reset()));
    const { micro_batches, group_size } = step.facts;
    const note = micro_batches > group_size
        ? `The charts show the part of it that changes the weights, with ${group_size} of its ${micro_batches} batches.` : null;
    return card("step", "One step", note, tools,
        panel("memory", "Memory", memory, legend(kindKeys),
            switcher([["planned", "As planned"], ["needed", "Without a budget"]], (view) => memory.show(view))),
        panel("arena", "Arena, by address", arena, legend(decisionKeys)),
        panel("queues", step.isTimed ? "Queues, predicted" : "Queues", queues, legend(queueKeys)),
        step.isTimed ? panel("measured", measuredTitle, new QueueChart(step, true)) : null);
}

/** A block that repeats is one row, as in the text of `trainrt plan`. */
function layerOf(tensor) {
    return (tensor.layer || tensor.name).replace(/\.(weight|bias)(#.*)?$/, "").replace(/(^|\.)\d+(?=\.)/g, "$1*");
}

function layersCard(step, table) {
    const LISTED_LAYERS = 10;
    const layers = [...groupBy(step.tensors.filter((tensor) => tensor.at_peak), layerOf)]
        .map(([name, tensors]) => ({ name, tensors, bytes: sum(tensors, (tensor) => tensor.bytes) }))
        .sort((a, b) => b.bytes - a.bytes).slice(0, LISTED_LAYERS);
    const rows = layers.flatMap(({ name, tensors, bytes }) => [
        button(name, "List its tensors", () => {
            table.find(name);
            table.root.scrollIntoView({ block: "center" });
        }),
        dividedBar(Step.partsByKind(tensors), formatBytes, { length: layers[0].bytes }),
        element("b", formatBytes(bytes)),
        element("span.note", formatShare(bytes / step.facts.unconstrained_bytes)),
    ]);
    const peak = step.ops[step.facts.peak_op];
    const note = peak ? `Without a budget, memory peaks at ${peak.name}. A * stands for all the blocks that repeat.` : null;
    return card("layers", "The largest layers at the peak", note, element("div.ranking", rows));
}

function tensorTable(step, onPick) {
    const blankIfZero = (count) => (count > 0 ? formatCount(count) : "");
    const nameAndLayer = ({ name, layer }) => [name, name.startsWith(layer) ? null : element("div.note", layer)];
    return new DataTable({
        records: step.tensors,
        searchedKeys: ["name", "layer", "kind", "decision", "tier"],
        noun: "tensor",
        sortKey: "bytes",
        filters: ["kind", "decision", "tier"],
        onPick,
        columns: [
            { key: "name", label: "Name", style: "name", render: nameAndLayer },
            { key: "kind", label: "Kind", render: (tensor) => [swatch(tensor.kind), tensor.kind] },
            { key: "bytes", label: "Size", format: formatBytes },
            { key: "decision", label: "Decision", render: (tensor) => [swatch(tensor.decision), tensor.decision] },
            { key: "tier", label: "Waits\u00a0in" },
            { key: "copies_in", label: "Copies\u00a0in", format: blankIfZero },
            { key: "replays", label: "Replays", format: blankIfZero },
            { key: "reason", label: "Reason", style: "prose", render: (tensor) => tensor.reason || silenceOn(step) },
        ],
    });
}

function silenceOn(step) {
    return step.facts.policy ? "never idle, so there is nothing to decide" : "the saved plan gives none";
}

function reportPage(data) {
    const step = new Step(data);
    const { facts } = step;
    const basis = BASES[facts.basis];
    const arena = new ArenaChart(step, (tensor) => table.find(tensor?.name ?? ""));
    const table = tensorTable(step, (tensor) => {
        arena.mark(tensor);
        arena.root.scrollIntoView({ block: "center" });
    });
    return [
        pageHeader(facts.device ? `${facts.name} on ${facts.device}` : facts.name, reportSubtitle(step), basis),
        headline(step),
        tiles(step),
        element("div.columns", needCard(step), timeCard(step)),
        stepCard(step, arena),
        step.history.length > 0 ? runCards(step) : null,
        element("div.columns", policiesCard(step), rooflineCard(step)),
        layersCard(step, table),
        card("tensors", "Tensors", "Click one to find it in the arena.", table.root),
        pageFooter(facts, basis.meaning),
    ];
}
