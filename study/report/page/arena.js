// The arena: each stay of a tensor is a box of its addresses and its time, coloured by the planner's decision.

class ArenaChart extends Chart {
    /** `onPick` takes a tensor that is clicked. */
    constructor(step, onPick) {
        const y = new Axis(0, step.heightFor(step.facts.device_peak_bytes), { format: formatBytes, binary: true });
        super({ x: step.time, y, height: 250, label: "The arena's addresses over time", zoomsY: true, showsX: false });
        Object.assign(this, { step, onPick });
        this.groups = groupBy(step.blocks, (block) => (block.tensor < 0 ? "workspace" : block.decision));
        this.marked = null;
    }

    /** Marks every stay of one tensor, and brings them into view. */
    mark(tensor) {
        this.marked = tensor;
        this.reset();
    }

    boxOf(block) {
        const x = this.toX(block.start);
        const y = this.toY(block.offset + block.bytes);
        return { x, y, width: this.toX(block.end) - x, height: this.toY(block.offset) - y };
    }

    /** A box that is large enough leaves a seam to its neighbours. Far out of view, a canvas loses precision. */
    fillBox(context, box) {
        const [left, right] = [box.x, box.x + box.width].map((x) => clamp(x, -2, this.width + 2));
        const [top, bottom] = [box.y, box.y + box.height].map((y) => clamp(y, -2, this.height + 2));
        const seam = (length) => (length > 3 ? 0.7 : -0.15);
        context.fillRect(left, top, right - left - seam(box.width), bottom - top - seam(box.height));
    }

    paint(context) {
        for (const [color, blocks] of this.groups) {
            const boxes = blocks.map((block) => ({ block, ...this.boxOf(block) })).filter((box) =>
                box.x < this.width && box.x + box.width > 0 && box.y < this.height && box.y + box.height > 0);
            context.fillStyle = theme.color(color);
            boxes.forEach((box) => this.fillBox(context, box));
            for (const box of boxes.filter((each) => each.block.tensor >= 0)) {
                this.inscribe(context, this.step.tensors[box.block.tensor].name, box, `on-${color}`);
            }
        }
        this.step.paintBudget(this, context);
        this.paintMarks(context);
    }

    paintMarks(context) {
        const boxes = this.step.blocks.filter((block) => block.tensor === this.marked?.id).map((block) => this.boxOf(block));
        context.strokeStyle = theme.color("text");
        context.lineWidth = 2;
        boxes.forEach((box) => context.strokeRect(box.x - 2, box.y - 2, box.width + 4, box.height + 4));
        boxes.slice(1).forEach((box, index) => {
            const before = boxes[index];
            const way = [[before.x + before.width, before.y + before.height / 2], [box.x, box.y + box.height / 2]];
            this.stroke(context, way, "text", { dashes: [2, 4] });
        });
        if (boxes.length > 0) {
            this.tag(context, this.marked.name, boxes[0].x, boxes[0].y - 13);
        }
    }

    /** Tiny boxes can be hit from a little way off. */
    blockAt(x, y) {
        let nearest = { distance: 3 };
        for (const block of this.step.blocks) {
            const box = this.boxOf(block);
            const distance = Math.max(box.x - x, x - box.x - box.width, box.y - y, y - box.y - box.height, 0);
            nearest = distance < nearest.distance ? { distance, block, box } : nearest;
        }
        return nearest;
    }

    find(x, y) {
        const { block, box } = this.blockAt(x, y);
        if (!block) {
            return null;
        }
        const rows = [
            ["size", formatBytes(block.bytes)],
            ["address", formatCount(block.offset)],
            ["here", `${formatSeconds(block.start)} to ${formatSeconds(block.end)}`],
        ];
        if (block.tensor < 0) {
            return { title: `Workspace of ${this.step.subjectOf(this.step.spans[block.span]).name}`, rows, box };
        }
        const tensor = this.step.tensors[block.tensor];
        return {
            title: tensor.name,
            rows: [[DECISIONS.get(block.decision), tensor.kind, block.decision], ...rows],
            note: capitalized(tensor.reason),
            box,
            onClick: () => {
                this.marked = this.marked === tensor ? null : tensor;
                this.redraw();
                this.onPick(this.marked);
            },
        };
    }
}
