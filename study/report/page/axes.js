// An axis: a range of values, the part of it that is in view, and its ticks. Charts may share one.

const NARROWEST_VIEW = 1e-7;

class Axis {
    /**
     * `format` takes a value and a number of digits. `binary` puts ticks at round numbers of KiB, MiB and so on,
     * `whole` at whole numbers, and `marks`, pairs of a value and its label, replaces them.
     */
    constructor(least, most, { format = formatNumber, log = false, binary = false, whole = false, marks, title } = {}) {
        Object.assign(this, { format, log, binary, whole, marks, title });
        this.listeners = [];
        this.setRange(least, most);
    }

    /** The same with some room at both ends, or with `fromZero` only at the top. */
    static around(values, options = {}) {
        const { log = false, fromZero = false } = options;
        const [least, most] = extent(log ? values.filter((value) => value > 0) : values);
        if (log) {
            const factor = Math.max((most / least) ** 0.05, most > least ? 1.002 : 2);
            return new Axis(least / factor, most * factor, options);
        }
        const room = 0.06 * (most - (fromZero ? 0 : least)) || 0.05 * Math.abs(most) || 1;
        return new Axis(fromZero ? 0 : least - room, most + room, options);
    }

    setRange(least, most) {
        this.least = this.scaled(least);
        this.most = most > least ? this.scaled(most) : this.least + 1;
        this.reset();
    }

    scaled(value) {
        return this.log ? Math.log(value) : value;
    }

    /** Where a value lies in the view, from 0 to 1. */
    share(value) {
        return (this.scaled(value) - this.from) / (this.to - this.from);
    }

    valueAt(share) {
        const scaled = this.from + share * (this.to - this.from);
        return this.log ? Math.exp(scaled) : scaled;
    }

    get isZoomed() {
        return this.to - this.from < (this.most - this.least) * 0.9999;
    }

    /** Both ends are shares of the present view, and may lie beyond it. */
    view(fromShare, toShare) {
        const whole = this.most - this.least;
        const start = this.from + fromShare * (this.to - this.from);
        const length = clamp((toShare - fromShare) * (this.to - this.from), whole * NARROWEST_VIEW, whole);
        this.from = clamp(start, this.least, this.most - length);
        this.to = this.from + length;
        this.listeners.forEach((listener) => listener());
    }

    zoom(factor, aroundShare = 0.5) {
        this.view(aroundShare - aroundShare / factor, aroundShare + (1 - aroundShare) / factor);
    }

    pan(share) {
        this.view(share, 1 + share);
    }

    reset() {
        this.from = this.least;
        this.to = this.most;
        this.listeners.forEach((listener) => listener());
    }

    /** About `count` pairs of a value and its label. */
    ticks(count) {
        const low = this.valueAt(0);
        const high = this.valueAt(1);
        if (this.marks) {
            return this.marks.filter(([value]) => value >= low && value <= high);
        }
        if (this.log && high / low > 3) {
            return this.logTicks(low, high, count).map((value) => [value, this.format(value, 3)]);
        }
        const step = this.stepFor((high - low) / count);
        const digits = clamp(Math.ceil(Math.log10(Math.max(high, -low) / step)) + 2, 3, 12);
        const ticks = [];
        for (let index = Math.ceil(low / step); index * step <= high; index++) {
            ticks.push([index * step, this.format(index * step || 0, digits)]); // never "-0"
        }
        return ticks;
    }

    stepFor(rough) {
        if (this.binary) {
            return 2 ** Math.max(Math.round(Math.log2(rough)), 0);
        }
        const power = 10 ** Math.floor(Math.log10(rough));
        const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough * 0.8);
        return this.whole ? Math.max(step, 1) : step;
    }

    logTicks(low, high, count) {
        const base = this.binary ? 2 : 10;
        const first = Math.floor(Math.log(low) / Math.log(base));
        const last = Math.ceil(Math.log(high) / Math.log(base));
        const spanned = Math.log(high / low) / Math.log(base);
        const stride = Math.ceil(spanned / count);
        let multiples = [1];
        if (!this.binary && spanned * 2.5 <= count) {
            multiples = spanned * 5 <= count ? [1, 1.5, 2, 3, 5, 7] : [1, 2, 5];
        }
        const values = [];
        for (let power = first; power <= last; power += stride) {
            values.push(...multiples.map((multiple) => multiple * base ** power));
        }
        return values.filter((value) => value >= low && value <= high);
    }
}
