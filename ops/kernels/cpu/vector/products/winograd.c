/* Winograd's convolution. winograd_transforms.h has the mathematics.
 *
 * Once tiles and weights are spread over 36 planes, each plane is a matrix product of its own: tiles by input
 * channels, times input by output channels. A thread takes a few tiles all the way from the images to the
 * result, so the planes never leave the caches. Wide layers go a band of channels at a time, which keeps the
 * workspace at a few MiB a thread. */
#include "ops/kernels/cpu/vector/products/winograd.h"

#include "ops/kernels/cpu/vector/products/multiply.h"
#include "ops/kernels/cpu/vector/products/winograd_tiles.h"

enum {
    FEWEST_CHANNELS = 12, /* with fewer, or with fewer tiles, the transforms cost more than they save */
    FEWEST_TILES = 12,
    GROUP_TILES = 24,
    PLANE_WEIGHTS = 32768, /* of one band, so that they fit the second-level cache */
    NARROWEST_BAND = 64,
    WIDEST_GRADIENT_BAND = 128,
    MANY_THREADS = 8, /* more than this take narrow bands, or the workspace would grow large */
};

static tile_grid grid_over(const image_batch *images)
{
    return (tile_grid){size_divide_up(images->height, OUTPUTS), size_divide_up(images->width, OUTPUTS)};
}

static int64_t tile_count(const image_batch *images)
{
    tile_grid grid = grid_over(images);
    return images->count * grid.down * grid.across;
}

bool winograd_pays(const convolution *v)
{
    int64_t tiles = tile_count(&v->y);
    bool tiles_half_full = 2 * v->y.count * v->y.height * v->y.width >= tiles * OUTPUTS * OUTPUTS;
    return v->weight.height == TAPS && v->weight.width == TAPS && v->stride == 1 && v->padding < TAPS &&
           v->padding_width == v->padding && size_min(v->x.channels, v->y.channels) >= FEWEST_CHANNELS &&
           tiles >= FEWEST_TILES && tiles_half_full;
}

/* The planes of a group of tiles. Those of one tile lie together. */
typedef struct {
    float *values;
    int64_t plane_stride, tile_stride;
} tile_planes;

static tile_planes carve_planes(carver *space, int64_t tiles, int64_t channels)
{
    tile_planes made = {.plane_stride = spread_stride(channels)};
    made.tile_stride = PLANES * made.plane_stride + LINE_FLOATS;
    made.values = carve(space, tiles * made.tile_stride);
    return made;
}

/* `block` is the first plane's product. */
static void multiply_planes(block_product block, int64_t a_stride, int64_t b_stride, int64_t c_stride)
{
    for (int64_t plane = 0; plane < PLANES; plane++) {
        multiply_block(&block);
        block.a += a_stride;
        block.b += b_stride;
        block.c += c_stride;
        block.base = block.base != NULL ? block.c : NULL;
    }
}

/* ---- Forward, and the input's gradient: a forward pass over dy with the window flipped ---- */

typedef struct {
    const convolution *convolution;
    const image_batch *from, *to;
    int64_t border;
    int64_t group_tiles, groups;
    int64_t most_band; /* of the channels of `to` */
    int64_t first_channel, band;
    float *workspace;
} image_job;

static image_job plan_images(const cpu_context *context, const convolution *v)
{
    bool forward = v->pass == PASS_FORWARD;
    image_job job = {.convolution = v,
                     .from = forward ? &v->x : &v->y,
                     .to = forward ? &v->y : &v->x,
                     .border = forward ? v->padding : TAPS - 1 - v->padding};
    int64_t tiles = tile_count(job.to);
    job.most_band = even_piece(job.to->channels, size_max(PLANE_WEIGHTS / job.from->channels, NARROWEST_BAND),
                               LINE_FLOATS);
    job.group_tiles =
        size_divide_up(tiles, size_round_up(size_divide_up(tiles, GROUP_TILES), context->threads));
    job.group_tiles = size_round_up(job.group_tiles, 2);
    job.groups = size_divide_up(tiles, job.group_tiles);
    return job;
}

/* The workspace begins with the band's weights, which all threads share, as [plane, from, to]. */
static int64_t weight_plane_floats(const image_job *job)
{
    return job->from->channels * spread_stride(job->most_band) + LINE_FLOATS;
}

typedef struct {
    tile_planes from, to;
    float *taps; /* [tap, a few channels of `from`, band] */
} image_buffers;

static image_buffers carve_image_buffers(const image_job *job, carver *space)
{
    image_buffers made = {.from = carve_planes(space, job->group_tiles, job->from->channels)};
    made.to = carve_planes(space, job->group_tiles, job->most_band);
    made.taps = carve(space, TAPS * TAPS * LINE_FLOATS * spread_stride(job->most_band));
    return made;
}

static int64_t image_floats_before(const image_job *job, int32_t thread)
{
    carver space = {0};
    carve_image_buffers(job, &space);
    return PLANES * weight_plane_floats(job) + thread * space.used;
}

static image_buffers image_buffers_of(const image_job *job, int32_t thread)
{
    return carve_image_buffers(job, &(carver){job->workspace, image_floats_before(job, thread)});
}

/* For a cache line's worth of the channels of `from`. */
static void spread_weights(const void *context, int64_t part, int32_t thread)
{
    const image_job *job = context;
    const image_batch *weight = &job->convolution->weight;
    float *taps = image_buffers_of(job, thread).taps;
    int64_t stride = spread_stride(job->most_band);
    int64_t tap_stride = LINE_FLOATS * stride;
    int64_t first = part * LINE_FLOATS;
    int64_t count = size_min(LINE_FLOATS, job->from->channels - first);
    for (int64_t tap = 0; tap < TAPS * TAPS; tap++) {
        matrix layer =
            ordinary_matrix(weight->values, tap * weight->channels, TAPS * TAPS * weight->channels);
        if (job->convolution->pass == PASS_FORWARD) {
            gather_transposed(&layer, (rectangle){job->first_channel, job->band, first, count},
                              taps + tap * tap_stride, stride);
        } else {
            gather_block(&layer, (rectangle){first, count, job->first_channel, job->band},
                         taps + (TAPS * TAPS - 1 - tap) * tap_stride, stride);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        pixel_tile window = {{taps, false}, i * stride,      TAPS * tap_stride, tap_stride,
                             job->band,     .end_row = TAPS, .end_column = TAPS};
        spread_taps(&window, job->workspace + (first + i) * stride, weight_plane_floats(job));
    }
}

static void convolve_group(const void *context, int64_t group, int32_t thread)
{
    const image_job *job = context;
    image_buffers b = image_buffers_of(job, thread);
    tile_grid grid = grid_over(job->to);
    int64_t first = group * job->group_tiles;
    int64_t tiles = size_min(job->group_tiles, tile_count(job->to) - first);
    for (int64_t i = 0; i < tiles; i++) {
        pixel_tile tile = tile_of_images(job->from, grid, first + i, job->border, 0, job->from->channels);
        spread_inputs(&tile, b.from.values + i * b.from.tile_stride, b.from.plane_stride);
    }
    block_product block = {.rows = tiles,
                           .columns = size_round_up(job->band, LANES),
                           .depth = job->from->channels,
                           .a = b.from.values,
                           .a_stride = b.from.tile_stride,
                           .a_step = 1,
                           .b = job->workspace,
                           .b_stride = spread_stride(job->most_band),
                           .c = b.to.values,
                           .c_stride = b.to.tile_stride};
    multiply_planes(block, b.from.plane_stride, weight_plane_floats(job), b.to.plane_stride);
    const convolution *v = job->convolution;
    const float *bias = v->bias != NULL ? v->bias + job->first_channel : NULL;
    for (int64_t i = 0; i < tiles; i++) {
        pixel_tile tile = tile_of_images(job->to, grid, first + i, 0, job->first_channel, job->band);
        collect_outputs(b.to.values + i * b.to.tile_stride, b.to.plane_stride, v->base, bias, &tile);
    }
}

static void convolve_images(const cpu_context *context, const convolution *v, void *workspace)
{
    image_job job = plan_images(context, v);
    job.workspace = workspace;
    for (; job.first_channel < job.to->channels; job.first_channel += job.band) {
        job.band = size_min(job.most_band, job.to->channels - job.first_channel);
        cpu_for_parts(context, size_divide_up(job.from->channels, LINE_FLOATS), spread_weights, &job);
        cpu_for_parts(context, job.groups, convolve_group, &job);
    }
}

/* ---- The weights' gradient ---- */

/* A part is a band of outputs, a band of inputs and a share of the tiles. The first share writes the
 * gradient, and each other one a copy at the start of the workspace, which is then added to it. */
typedef struct {
    const convolution *convolution;
    int64_t output_band, input_band;
    int64_t output_bands, input_bands;
    int64_t share_tiles, shares;
    int64_t group_tiles;
    int64_t copy_floats;
    float *workspace;
} weight_job;

static weight_job plan_weights(const cpu_context *context, const convolution *v)
{
    int64_t widest = context->threads > MANY_THREADS ? NARROWEST_BAND : WIDEST_GRADIENT_BAND;
    weight_job job = {.convolution = v,
                      .output_band = even_piece(v->y.channels, widest, LINE_FLOATS),
                      .input_band = even_piece(v->x.channels, widest, LINE_FLOATS),
                      .copy_floats = size_round_up(v->y.channels * TAPS * TAPS * v->x.channels, LINE_FLOATS)};
    job.output_bands = size_divide_up(v->y.channels, job.output_band);
    job.input_bands = size_divide_up(v->x.channels, job.input_band);
    int64_t tiles = tile_count(&v->y);
    /* Every group goes over all the sums, so those that outgrow the cache want longer groups. */
    int64_t most_tiles = size_min(job.output_band, job.input_band) > NARROWEST_BAND ? 64 : GROUP_TILES;
    int64_t wanted_parts = context->threads > 1 ? 2 * context->threads : 1;
    int64_t shares = size_min(size_divide_up(wanted_parts, job.output_bands * job.input_bands),
                              size_divide_up(tiles, most_tiles));
    job.share_tiles = size_divide_up(tiles, shares);
    job.shares = size_divide_up(tiles, job.share_tiles);
    job.group_tiles = even_piece(job.share_tiles, most_tiles, 1);
    return job;
}

typedef struct {
    tile_planes dy, x;
    tile_planes sums; /* with output channels in place of tiles */
} weight_buffers;

static weight_buffers carve_weight_buffers(const weight_job *job, carver *space)
{
    weight_buffers made = {.dy = carve_planes(space, job->group_tiles, job->output_band)};
    made.x = carve_planes(space, job->group_tiles, job->input_band);
    made.sums = carve_planes(space, job->output_band, job->input_band);
    return made;
}

static int64_t weight_floats_before(const weight_job *job, int32_t thread)
{
    carver space = {0};
    carve_weight_buffers(job, &space);
    return (job->shares - 1) * job->copy_floats + thread * space.used;
}

/* `band` has the output channels as rows and the input channels as columns. */
static void sum_group(const convolution *v, const weight_buffers *b, rectangle band, int64_t first,
                      int64_t tiles, bool adds)
{
    tile_grid grid = grid_over(&v->y);
    for (int64_t i = 0; i < tiles; i++) {
        pixel_tile dy = tile_of_images(&v->y, grid, first + i, 0, band.row, band.rows);
        pixel_tile x = tile_of_images(&v->x, grid, first + i, v->padding, band.column, band.columns);
        spread_outputs(&dy, b->dy.values + i * b->dy.tile_stride, b->dy.plane_stride);
        spread_inputs(&x, b->x.values + i * b->x.tile_stride, b->x.plane_stride);
    }
    block_product block = {.rows = band.rows,
                           .columns = size_round_up(band.columns, LANES),
                           .depth = tiles,
                           .a = b->dy.values,
                           .a_stride = 1,
                           .a_step = b->dy.tile_stride,
                           .b = b->x.values,
                           .b_stride = b->x.tile_stride,
                           .c = b->sums.values,
                           .c_stride = b->sums.tile_stride,
                           .base = adds ? b->sums.values : NULL};
    multiply_planes(block, b->dy.plane_stride, b->x.plane_stride, b->sums.plane_stride);
}

static void sum_part(const void *context, int64_t part, int32_t thread)
{
    const weight_job *job = context;
    const convolution *v = job->convolution;
    weight_buffers b =
        carve_weight_buffers(job, &(carver){job->workspace, weight_floats_before(job, thread)});
    int64_t share = part / job->input_bands / job->output_bands;
    rectangle band = {.row = part / job->input_bands % job->output_bands * job->output_band,
                      .column = part % job->input_bands * job->input_band};
    band.rows = size_min(job->output_band, v->y.channels - band.row);
    band.columns = size_min(job->input_band, v->x.channels - band.column);
    int64_t first = share * job->share_tiles;
    int64_t end = size_min(first + job->share_tiles, tile_count(&v->y));
    for (int64_t tile = first; tile < end; tile += job->group_tiles) {
        sum_group(v, &b, band, tile, size_min(job->group_tiles, end - tile), tile > first);
    }
    image_batch dweight = v->weight;
    if (share > 0) {
        dweight.values.data = job->workspace + (share - 1) * job->copy_floats;
    }
    for (int64_t i = 0; i < band.rows; i++) {
        pixel_tile window =
            tile_of_images(&dweight, (tile_grid){1, 1}, band.row + i, 0, band.column, band.columns);
        collect_taps(b.sums.values + i * b.sums.tile_stride, b.sums.plane_stride,
                     share == 0 ? v->base : (array){0}, &window);
    }
}

static void sum_weights(const cpu_context *context, const convolution *v, void *workspace)
{
    weight_job job = plan_weights(context, v);
    job.workspace = workspace;
    cpu_for_parts(context, job.shares * job.output_bands * job.input_bands, sum_part, &job);
    add_copies(context, v->weight.values.data, workspace, job.shares - 1,
               v->y.channels * TAPS * TAPS * v->x.channels);
}

int64_t winograd_workspace_bytes(const cpu_context *context, const convolution *v)
{
    if (v->pass == PASS_WEIGHT) {
        weight_job job = plan_weights(context, v);
        return weight_floats_before(&job, context->threads) * (int64_t)sizeof(float);
    }
    image_job job = plan_images(context, v);
    return image_floats_before(&job, context->threads) * (int64_t)sizeof(float);
}

void winograd_convolve(const cpu_context *context, const convolution *v, void *workspace)
{
    (v->pass == PASS_WEIGHT ? sum_weights : convolve_images)(context, v, workspace);
}
