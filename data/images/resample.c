/* A filter is centred on each new pixel. When shrinking it is widened by the scale, which is the
 * antialiasing; at the edges it is cut off, and what remains is scaled to a sum of one. */
#include "data/images/resample.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"

#define CUBIC_SLOPE (-0.5)

static double triangle(double distance)
{
    return distance < 1 ? 1 - distance : 0;
}

static double cubic(double distance)
{
    if (distance < 1) {
        return ((CUBIC_SLOPE + 2) * distance - (CUBIC_SLOPE + 3)) * distance * distance + 1;
    }
    return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * CUBIC_SLOPE : 0;
}

static const struct {
    double (*weight)(double distance);
    double radius;
} filters[] = {[RESAMPLE_BILINEAR] = {triangle, 1}, [RESAMPLE_BICUBIC] = {cubic, 2}};

trainrt_status resample_axis_prepare(resample_axis *axis, axis_plan plan, image_resampling resampling,
                                     trainrt_error *error)
{
    double (*weight)(double) = filters[resampling].weight;
    double scale = (double)plan.source_count / (double)plan.resized_count;
    double widening = fmax(scale, 1);
    double radius = filters[resampling].radius * widening;
    int64_t widest = 2 * (int64_t)ceil(radius) + 1;
    axis->count = plan.kept_count;
    axis->spans = NEW_ARRAY(resample_span, plan.kept_count);
    axis->weights = NEW_ARRAY(int32_t, plan.kept_count * widest);
    if (!axis->spans || !axis->weights) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int64_t pixel = 0; pixel < plan.kept_count; pixel++) {
        double centre = ((double)(plan.kept_first + pixel) + 0.5) * scale;
        int64_t first = size_max((int64_t)(centre - radius + 0.5), 0);
        int64_t end = size_min((int64_t)(centre + radius + 0.5), plan.source_count);
        int32_t *weights = axis->weights + pixel * widest;
        double sum = 0;
        for (int64_t source = first; source < end; source++) {
            sum += weight(fabs((double)source - centre + 0.5) / widening);
        }
        for (int64_t source = first; source < end; source++) {
            double share = weight(fabs((double)source - centre + 0.5) / widening) / sum;
            weights[source - first] = (int32_t)lround(share * (1 << RESAMPLE_BITS));
        }
        axis->spans[pixel] = (resample_span){plan.source_first + first, end - first, weights};
    }
    return TRAINRT_OK;
}

void resample_axis_release(resample_axis *axis)
{
    memory_free(axis->spans);
    memory_free(axis->weights);
}
