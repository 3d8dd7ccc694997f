// A chart on a canvas: axes, zooming, and a tooltip for what lies under the pointer. A canvas, unlike SVG, stays
// quick with tens of thousands of shapes.

const ZOOM_HINT = "Drag to zoom, shift-drag to pan, double-click to reset.";
const LEAST_DRAG_PIXELS = 6;
const LEAST_VERTICAL_DRAG_PIXELS = 28;

class Chart {
    /**
     * A subclass has `paint(context)`, and `find(x, y)`, which gives a tooltip's content or null. That may have a
     * `box` to outline and an `onClick`. Both work in pixels from the corner of the plot.
     */
    constructor({ x, y, height, label, zoomsY = false, showsX = true, left = 72 }) {
        Object.assign(this, { x, y, zoomsY, showsX });
        this.margin = { left, right: 12, top: 8, bottom: (showsX ? 24 : 6) + (x.title ? 16 : 0) };
        this.canvas = element("canvas");
        this.outline = element("div.outline");
        this.root = element("div.chart", this.canvas, this.outline);
        this.root.style.height = `${height}px`;
        this.root.tabIndex = 0;
        this.root.setAttribute("role", "img");
        this.root.setAttribute("aria-label", label);

        const redraw = () => this.redraw();
        [x.listeners, y.listeners, theme.listeners].forEach((listeners) => listeners.push(redraw));
        new ResizeObserver(redraw).observe(this.root);
        this.listen();
    }

    toX(value) {
        return this.x.share(value) * this.width;
    }

    toY(value) {
        return (1 - this.y.share(value)) * this.height;
    }

    // ---- Drawing ----

    redraw() {
        this.frame ??= requestAnimationFrame(() => {
            this.frame = null;
            if (this.root.clientWidth > this.margin.left + this.margin.right) {
                this.draw();
            }
        });
    }

    draw() {
        const { left, right, top, bottom } = this.margin;
        const ratio = window.devicePixelRatio;
        this.width = this.root.clientWidth - left - right;
        this.height = this.root.clientHeight - top - bottom;
        this.canvas.width = Math.round(this.root.clientWidth * ratio);
        this.canvas.height = Math.round(this.root.clientHeight * ratio);
        const context = this.canvas.getContext("2d");
        context.setTransform(ratio, 0, 0, ratio, left * ratio, top * ratio);
        context.font = `11px ${theme.color("font")}`;
        context.textBaseline = "middle";
        this.drawAxes(context);

        context.beginPath();
        context.rect(0, -top, this.width, this.height + top);
        context.clip();
        this.paint(context);
        this.root.dataset.view = `${this.x.valueAt(0)} ${this.x.valueAt(1)}`;
    }

    drawAxes(context) {
        const rule = (x, y, width, height) => {
            context.fillStyle = theme.color("grid");
            context.fillRect(Math.round(x), Math.round(y), width, height);
            context.fillStyle = theme.color("muted");
        };
        context.textAlign = "right";
        for (const [value, label] of this.y.ticks(Math.max(this.height / 42, 2))) {
            rule(0, this.toY(value), this.y.marks ? 0 : this.width, 1);
            context.fillText(label, -8, this.toY(value));
        }
        context.textAlign = "center";
        let takenUntil = -Infinity;
        for (const [value, label] of this.x.ticks(Math.max(this.width / 90, 2))) {
            const half = context.measureText(label).width / 2;
            const center = Math.min(this.toX(value), this.width + this.margin.right - half);
            rule(this.toX(value), 0, 1, this.height);
            if (this.showsX && center - half > takenUntil) {
                context.fillText(label, center, this.height + 14);
                takenUntil = center + half + 8;
            }
        }
        context.fillStyle = theme.color("muted");
        context.fillText(this.x.title ?? "", this.width / 2, this.height + 32);
    }

    /** `points` are pairs of pixels. */
    stroke(context, points, color, { width = 1.5, dashes = [] } = {}) {
        context.beginPath();
        points.forEach(([x, y]) => context.lineTo(x, y));
        context.strokeStyle = theme.color(color);
        context.lineWidth = width;
        context.lineJoin = "round";
        context.setLineDash(dashes);
        context.stroke();
        context.setLineDash([]);
    }

    /** Text on a patch of the background, so that it reads over anything. */
    tag(context, text, x, y, { color = "text", align = "left" } = {}) {
        const width = context.measureText(text).width + 8;
        const start = clamp(align === "right" ? x - width : x, 0, this.width - width);
        context.fillStyle = theme.color("surface");
        context.fillRect(start, y - 8, width, 16);
        context.fillStyle = theme.color(color);
        context.textAlign = "left";
        context.fillText(text, start + 4, y);
    }

    /** Writes a name in a box that has room for some of it, upwards if need be. Its end says most, so that stays. */
    inscribe(context, text, box, color) {
        const [CHARACTER_PIXELS, LINE_PIXELS, FEWEST_CHARACTERS] = [6, 13, 10];
        const [left, right] = [box.x, box.x + box.width].map((x) => clamp(x, 0, this.width));
        const [top, bottom] = [box.y, box.y + box.height].map((y) => clamp(y, 0, this.height));
        const [width, height] = [right - left, bottom - top];
        const isUpright = height > width && width < text.length * CHARACTER_PIXELS + 8;
        const room = Math.floor((Math.max(width, height) - 8) / CHARACTER_PIXELS);
        if (Math.min(width, height) < LINE_PIXELS || room < Math.min(text.length, FEWEST_CHARACTERS)) {
            return;
        }
        context.save();
        context.translate(isUpright ? left + width / 2 : left, isUpright ? bottom : top + height / 2);
        context.rotate(isUpright ? -Math.PI / 2 : 0);
        context.fillStyle = theme.color(color);
        context.textAlign = "left";
        const shown = text.length > room ? `…${text.slice(1 - room).replace(/^[^.]{0,3}\./, "")}` : text;
        context.fillText(shown, 4, 0, (isUpright ? height : width) - 6);
        context.restore();
    }

    // ---- The pointer and the keyboard ----

    listen() {
        const on = (name, handler) => this.root.addEventListener(name, (event) => {
            if (this.width) {
                handler.call(this, event);
            }
        }, { passive: false });
        on("pointerdown", this.press);
        on("pointermove", (event) => (this.drag ? this.pull(event) : this.hover(event)));
        on("pointerup", this.release);
        on("pointercancel", this.rest);
        on("pointerleave", this.rest);
        on("dblclick", this.reset);
        on("wheel", this.roll);
        on("keydown", this.type);
    }

    get zoomableAxes() {
        return this.zoomsY ? [this.x, this.y] : [this.x];
    }

    reset() {
        this.zoomableAxes.forEach((axis) => axis.reset());
    }

    place(event) {
        const corner = this.root.getBoundingClientRect();
        return { x: event.clientX - corner.left - this.margin.left, y: event.clientY - corner.top - this.margin.top };
    }

    /** Takes null to show none. */
    showOutline(box, isSelection = false) {
        this.outline.className = `outline ${box ? "shown" : ""} ${isSelection ? "selection" : ""}`;
        if (box) {
            const [left, right] = [box.x, box.x + box.width].map((x) => clamp(x, 0, this.width));
            const [top, bottom] = [box.y, box.y + box.height].map((y) => clamp(y, 0, this.height));
            Object.assign(this.outline.style, {
                left: `${left + this.margin.left}px`,
                top: `${top + this.margin.top}px`,
                width: `${right - left}px`,
                height: `${bottom - top}px`,
            });
        }
    }

    hover(event) {
        const { x, y } = this.place(event);
        const found = x >= 0 && x < this.width && y >= 0 && y < this.height ? this.find(x, y) : null;
        this.showOutline(found?.box);
        if (found) {
            tooltip.show(event, found);
        } else {
            tooltip.hide();
        }
        return found;
    }

    rest() {
        this.drag = null;
        this.showOutline(null);
        tooltip.hide();
    }

    press(event) {
        if (event.button === 0) {
            this.rest();
            this.drag = { ...this.place(event), pans: event.shiftKey };
            this.root.setPointerCapture(event.pointerId);
        }
    }

    /** A flat drag leaves the vertical axis alone. */
    selection(event) {
        const { x, y } = this.place(event);
        const box = { x: Math.min(x, this.drag.x), width: Math.abs(x - this.drag.x), y: 0, height: this.height };
        if (this.zoomsY && Math.abs(y - this.drag.y) >= LEAST_VERTICAL_DRAG_PIXELS) {
            Object.assign(box, { y: Math.min(y, this.drag.y), height: Math.abs(y - this.drag.y) });
        }
        return box.width >= LEAST_DRAG_PIXELS ? box : null;
    }

    pull(event) {
        if (!this.drag.pans) {
            this.showOutline(this.selection(event), true);
            return;
        }
        const { x, y } = this.place(event);
        this.x.pan((this.drag.x - x) / this.width);
        this.y.pan((y - this.drag.y) / this.height);
        Object.assign(this.drag, { x, y });
    }

    release(event) {
        if (!this.drag || this.drag.pans) {
            this.rest();
            return;
        }
        const box = this.selection(event);
        this.rest();
        if (box) {
            this.x.view(box.x / this.width, (box.x + box.width) / this.width);
            this.y.view(1 - (box.y + box.height) / this.height, 1 - box.y / this.height);
        } else {
            this.hover(event)?.onClick?.();
        }
    }

    /** The wheel scrolls the page, unless Ctrl is held, as it is in a pinch, or the chart has been clicked. */
    roll(event) {
        const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 16;
        const factor = Math.exp(clamp(-event.deltaY * pixels, -60, 60) / 150);
        const isWanted = event.ctrlKey || event.metaKey ||
            (document.activeElement === this.root && (factor > 1 || this.x.isZoomed));
        if (Math.abs(event.deltaX) > Math.abs(event.deltaY) && this.x.isZoomed) {
            this.x.pan(event.deltaX * pixels / this.width);
        } else if (isWanted) {
            this.zoom(factor, this.place(event));
        } else {
            return;
        }
        event.preventDefault();
        this.rest();
    }

    zoom(factor, around) {
        this.x.zoom(factor, around.x / this.width);
    }

    type(event) {
        const center = { x: this.width / 2, y: this.height / 2 };
        const action = {
            "+": () => this.zoom(2, center),
            "=": () => this.zoom(2, center),
            "-": () => this.zoom(0.5, center),
            "ArrowLeft": () => this.x.pan(-0.2),
            "ArrowRight": () => this.x.pan(0.2),
            "Escape": () => this.reset(),
        }[event.key];
        if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
            event.preventDefault();
            action();
        }
    }
}
