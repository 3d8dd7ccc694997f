// The queues, with the stalls of compute: as predicted, and for a run also as measured.

const QUEUE_NAMES = ["compute", "copies out", "copies in", "disk"];
const LANE_PIXELS = 30;
const LANE_GAP_PIXELS = 6;

function colorOfSpan(step, span) {
    if (span.queue !== COMPUTE) {
        return span.is_write ? "write" : "swap";
    }
    return span.is_replay ? "recompute" : step.subjectOf(span).phase;
}

function nameOfCopy(span) {
    if (span.queue === DISK) {
        return span.is_write ? "write" : "read";
    }
    return span.queue === IN ? "copy in" : "copy out";
}

/** A lane's items are in order of time. Each has a `start`, an `end` and a `color`, and a `span` unless it is a stall. */
function laneOf(step, queue, isMeasured) {
    const items = [];
    let busyUntil = 0;
    const waitUntil = (end, next) => {
        if (queue === COMPUTE && end > busyUntil) {
            items.push({ start: busyUntil, end, color: "stall", next });
        }
    };
    for (const span of step.queues[queue]) {
        const [start, end] = isMeasured ? [span.measured_start, span.measured_end] : [span.start, span.end];
        waitUntil(start, span);
        items.push({ start, end, color: colorOfSpan(step, span), span });
        busyUntil = end;
    }
    waitUntil(isMeasured ? step.facts.timed_seconds : step.facts.seconds, null);
    return items;
}

class QueueChart extends Chart {
    constructor(step, isMeasured) {
        const count = step.queues.length;
        const marks = step.queues.map((_, queue) => [count - queue - 0.5, QUEUE_NAMES[queue]]);
        super({
            x: isMeasured ? step.measuredTime : step.time,
            y: new Axis(0, count, { marks }),
            height: count * LANE_PIXELS + 32,
            label: `The queues, as ${isMeasured ? "measured" : "predicted"}`,
        });
        Object.assign(this, { step, isMeasured });
        this.lanes = step.queues.map((_, queue) => laneOf(step, queue, isMeasured));
    }

    boxOf(item, queue) {
        const x = this.toX(item.start);
        const y = queue * LANE_PIXELS + LANE_GAP_PIXELS / 2;
        return { x, y, width: this.toX(item.end) - x, height: LANE_PIXELS - LANE_GAP_PIXELS };
    }

    paint(context) {
        this.lanes.forEach((items, queue) => {
            const boxes = items.map((item) => ({ item, ...this.boxOf(item, queue) }))
                .filter((box) => box.x < this.width && box.x + box.width > 0);
            const { y, height } = this.boxOf({ start: 0, end: 0 }, queue);
            context.fillStyle = theme.color("track");
            context.fillRect(0, y, this.width, height);
            this.paintShares(context, boxes, y, height);
            for (const box of boxes.filter((each) => each.width > 5)) {
                context.fillStyle = theme.color("surface");
                context.fillRect(Math.floor(box.x), y, 1, height);
                const name = box.item.span ? this.step.subjectOf(box.item.span).name : "waits";
                this.inscribe(context, name, box, `on-${box.item.color}`);
            }
        });
    }

    /** A column of pixels may hold many items. Each colour gets its share of the column's height. */
    paintShares(context, boxes, y, height) {
        const filledShares = new Float32Array(this.width);
        const groups = [...groupBy(boxes, (box) => box.item.color)];
        groups.sort(([a], [b]) => (a === "stall") - (b === "stall") || (a === "recompute") - (b === "recompute"));
        for (const [color, group] of groups) {
            const shares = new Float32Array(this.width);
            for (const box of group) {
                const end = Math.min(box.x + box.width, this.width);
                for (let x = Math.max(Math.floor(box.x), 0); x < end; x++) {
                    shares[x] += Math.min(end, x + 1) - Math.max(box.x, x);
                }
            }
            context.fillStyle = theme.color(color);
            shares.forEach((share, x) => {
                filledShares[x] += share;
                context.fillRect(x, y + height * (1 - filledShares[x]), 1, height * share);
            });
        }
    }

    describeStall(item) {
        const awaited = this.step.spans[item.next?.awaited];
        let note = item.next ? `Before ${this.step.subjectOf(item.next).name}` : "For the last copies of the step";
        if (awaited && !this.isMeasured) {
            const name = this.step.subjectOf(awaited).name;
            note += awaited.queue === IN ? `, until ${name} is in` : `, until ${name} is out of the way`;
            if (this.step.spans[awaited.awaited]?.queue === DISK) {
                note += ", which waits for the disk";
            }
        }
        return { title: "Compute waits", rows: [["for", formatSeconds(item.end - item.start)]], note };
    }

    describeSpan({ span, start, end, color }) {
        const subject = this.step.subjectOf(span);
        const isRun = span.queue === COMPUTE;
        const awaited = this.isMeasured ? null : this.step.spans[span.awaited];
        return {
            title: subject.name,
            rows: [
                isRun ? [span.is_replay ? "replay" : subject.phase, subject.class, color]
                    : [nameOfCopy(span), formatBytes(subject.bytes), color],
                ["starts at", formatSeconds(start, 4)],
                ["takes", formatSeconds(end - start)],
                this.isMeasured && ["predicted", formatSeconds(span.end - span.start)],
            ],
            note: awaited && `It waits for ${this.step.subjectOf(awaited).name}`,
        };
    }

    find(x, y) {
        const queue = Math.floor(y / LANE_PIXELS);
        const items = this.lanes[queue] ?? [];
        const item = items[lastIndexUpTo(items.length, (index) => items[index].start, this.x.valueAt(x / this.width))];
        if (!item || this.toX(item.end) < x - 2) {
            return null;
        }
        return { ...(item.span ? this.describeSpan(item) : this.describeStall(item)), box: this.boxOf(item, queue) };
    }
}
