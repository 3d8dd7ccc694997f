// Plots of lines and dots, and bars that divide a whole.

const HOVER_PIXELS = 24;
const MOST_DOTS_ON_LINE = 60;

class Plot extends Chart {
    /**
     * Each of the `series` has a `label`, a `color` and `points`, and may have `joined`, `dashes`, `ringed` and
     * `opacity`. A point has `x` and `y`, and may have a `radius`. `describe(point, series)` gives its tooltip, and
     * `underlay(plot, context)` draws what lies behind them.
     */
    constructor({ series, describe, underlay, height = 280, ...options }) {
        super({ height, zoomsY: true, ...options });
        Object.assign(this, { series, describe, underlay });
        this.hidden = new Set();
    }

    get shownSeries() {
        return this.series.filter((series) => !this.hidden.has(series));
    }

    /** Its keys hide and show the series. */
    legend() {
        return element("div.legend", this.series.map((series) => {
            const sample = swatch(series.color);
            sample.classList.toggle("dashed", Boolean(series.dashes));
            sample.classList.toggle("ringed", Boolean(series.ringed));
            const key = button([sample, series.label], "Hide or show", () => {
                if (!this.hidden.delete(series)) {
                    this.hidden.add(series);
                }
                key.setAttribute("aria-pressed", !this.hidden.has(series));
                this.redraw();
            });
            key.className = "key";
            return key;
        }));
    }

    zoom(factor, around) {
        super.zoom(factor, around);
        this.y.zoom(factor, 1 - around.y / this.height);
    }

    paint(context) {
        this.underlay?.(this, context);
        // The first series lies on top, and rings over that.
        const shown = this.shownSeries.reverse();
        for (const series of [...shown.filter((each) => !each.ringed), ...shown.filter((each) => each.ringed)]) {
            const pixels = series.points.map((point) => [this.toX(point.x), this.toY(point.y)]);
            if (series.joined) {
                this.stroke(context, pixels, series.color, { width: 2, dashes: series.dashes });
            }
            if (!series.joined || pixels.length <= MOST_DOTS_ON_LINE) {
                this.paintDots(context, series, pixels);
            }
        }
    }

    paintDots(context, series, pixels) {
        context.fillStyle = context.strokeStyle = theme.color(series.color);
        context.lineWidth = 2;
        context.globalAlpha = series.opacity ?? 1;
        pixels.forEach(([x, y], index) => {
            context.beginPath();
            context.arc(x, y, series.ringed ? 6 : series.points[index].radius ?? 2.8, 0, 2 * Math.PI);
            if (series.ringed) {
                context.stroke();
            } else {
                context.fill();
            }
        });
        context.globalAlpha = 1;
    }

    find(x, y) {
        let nearest = { distance: HOVER_PIXELS };
        for (const series of this.shownSeries) {
            for (const point of series.points) {
                const distance = Math.hypot(this.toX(point.x) - x, this.toY(point.y) - y);
                nearest = distance < nearest.distance ? { distance, point, series } : nearest;
            }
        }
        const { point, series } = nearest;
        if (!point) {
            return null;
        }
        const box = { x: this.toX(point.x) - 5, y: this.toY(point.y) - 5, width: 10, height: 10 };
        return { ...this.describe(point, series), box };
    }
}

/** Parts have a `label`, a `color` and an `amount`. `marker` has an `amount` and a `label`, and may be null. */
function dividedBar(parts, format, { length, marker } = {}) {
    const total = sum(parts, (part) => part.amount);
    const percent = (amount) => `${100 * amount / ((length ?? total) || 1)}%`;
    const pieces = parts.filter((part) => part.amount > 0).map((part) => {
        const piece = filled(element("i"), part.color);
        piece.style.width = percent(part.amount);
        return withTooltip(piece, () => ({
            title: capitalized(part.label),
            rows: [[format(part.amount), formatShare(part.amount / total)]],
        }));
    });
    const bar = element("div.bar", element("div.pieces", pieces));
    if (marker) {
        const side = marker.amount > (length ?? total) / 2 ? "before" : "after";
        const line = element(`div.marker.${side}`, element("span", marker.label));
        line.style.left = percent(marker.amount);
        bar.append(line);
    }
    return bar;
}
