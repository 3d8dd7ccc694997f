/* Cuts a product into blocks for the caches and into parts for the threads.
 *
 * A thread copies a block of b, which then stays in its second-level cache while the rows of a go by, a strip
 * at a time. The copy is where bf16 is paired, stored weights are widened, transposes are undone and patches
 * are cut out of images. Threads share nothing, so they never wait for each other. */
#include "ops/kernels/cpu/vector/products/multiply.h"

enum {
    BLOCK_FLOATS = 49152, /* of b: under half of a small second-level cache, where the next block joins it */
    FETCH_B_ROWS = 96,    /* the last rows of a block, during which the next block of b is fetched */
    LONG_RUN_ROWS = 48,   /* of a at a time: whole strips, and whole cache lines */

    MOST_STAGED_ROWS = 384,
    SMALLEST_SHARED_PRODUCT = 1 << 19, /* multiply-adds */
};

typedef struct {
    const matrix_product *product;
    float *workspace;
    int64_t block_columns, block_depth;
    int64_t part_rows, part_depth;
    int64_t row_parts, column_parts, depth_parts;
    int64_t per_float; /* terms of the depth in each float of a block: 2 if they are pairs of bf16 */
    bool staged;       /* sums are gathered in the workspace, because c is bf16 or its rows are scattered */
} tiling;

/* When the matrix `a` is transposed, a strip of it takes a cache line for each step of the depth. Its blocks
 * are therefore wide and shallow. */
static int64_t most_block_columns(const matrix_product *p)
{
    return p->a_transposed ? 384 : 256;
}

/* In floats. Processors that multiply pairs have caches for blocks twice the size. */
static int64_t most_block_depth(const tiling *t)
{
    int64_t most = t->product->a_transposed ? 128 * t->per_float : 384;
    return size_min(most, t->per_float * BLOCK_FLOATS / t->block_columns);
}

static void cut(tiling *t, int64_t row_parts, int64_t depth_parts)
{
    const matrix_product *p = t->product;
    t->part_rows = size_round_up(size_divide_up(p->rows, row_parts), TILE_ROWS);
    t->row_parts = size_divide_up(p->rows, t->part_rows);
    t->part_depth = size_round_up(size_divide_up(size_max(p->depth, 1), depth_parts), LINE_FLOATS);
    t->depth_parts = size_divide_up(size_max(p->depth, 1), t->part_depth);

    int64_t line_terms = t->per_float * LINE_FLOATS;
    t->block_depth = even_piece(t->part_depth, most_block_depth(t) / LINE_FLOATS * line_terms, line_terms);
}

static int64_t part_count(const tiling *t)
{
    return t->row_parts * t->column_parts * t->depth_parts;
}

/* In multiply-adds for each column of a block. Small parts share out more evenly, but each part of the rows
 * copies b again, and each part of the depth makes another c to add up. */
static double cost_of(const tiling *t, int64_t threads)
{
    enum { COPY_ROWS = 16, SUM_DEPTH = 48 };
    const double lateness =
        threads > 1 ? 0.1 : 0; /* the share of a part by which the last thread ends late */
    double part =
        (double)(t->part_rows + COPY_ROWS) * (double)(t->part_depth + (t->depth_parts > 1 ? SUM_DEPTH : 0));
    return part * ((double)size_divide_up(part_count(t), threads) + lateness);
}

static tiling tile_product(const cpu_context *context, const matrix_product *p)
{
    tiling best = {.product = p,
                   .per_float = MULTIPLIES_PAIRS && p->a.values.bf16 ? 2 : 1,
                   .staged = p->c.values.bf16 || !is_ordinary(&p->c)};
    best.block_columns = even_piece(p->columns, most_block_columns(p), TILE_COLUMNS);
    best.column_parts = size_divide_up(p->columns, best.block_columns);
    cut(&best, 1, 1);
    bool keeps_sums = best.staged && best.block_depth < p->depth;
    int64_t fewest_row_parts = keeps_sums ? size_divide_up(p->rows, best.per_float * MOST_STAGED_ROWS) : 1;
    cut(&best, fewest_row_parts, 1);
    if ((double)p->rows * (double)p->columns * (double)p->depth < SMALLEST_SHARED_PRODUCT) {
        return best;
    }
    int64_t threads = context->threads;
    bool few_sums = p->rows * p->columns <= threads * BLOCK_FLOATS; /* so that copies of c stay small */
    bool dense = !best.staged && p->c.origin == 0 && p->c.image_stride == p->columns;
    int64_t most_depth_parts = few_sums && dense ? 4 * threads : 1;
    for (int64_t depth_parts = 1; depth_parts <= most_depth_parts;
         depth_parts += size_min(depth_parts, threads)) {
        for (int64_t more = 0; more < 4 * threads; more++) {
            tiling other = best;
            cut(&other, fewest_row_parts + more, depth_parts);
            best = cost_of(&other, threads) < cost_of(&best, threads) ? other : best;
        }
    }
    return best;
}

/* One thread's share of the workspace. */
typedef struct {
    float *a, *b, *sums;
    int64_t a_stride, b_stride;
} buffers;

static bool is_paired(const tiling *t)
{
    return MULTIPLIES_PAIRS && t->per_float == 2;
}

static bool reads_a_in_place(const tiling *t)
{
    const matrix_product *p = t->product;
    bool in_floats = is_paired(t) ? (p->a.origin | p->a.image_stride | p->depth) % 2 == 0 : !p->a.values.bf16;
    return in_floats && is_ordinary(&p->a) && !p->a_transposed;
}

/* Rows that are copied one by one go in short runs, so that the copy is still in the nearest cache. */
static int64_t rows_at_a_time(const tiling *t)
{
    if (t->product->a_transposed) {
        return t->per_float * LONG_RUN_ROWS;
    }
    return reads_a_in_place(t) ? LONG_RUN_ROWS : 2 * TILE_ROWS;
}

static buffers carve_buffers(const tiling *t, carver *space)
{
    int64_t block_floats = t->block_depth / t->per_float;
    buffers made = {.a_stride = spread_stride(block_floats + LANES),
                    .b_stride = spread_stride(t->block_columns + 1)};
    int64_t sum_rows = t->block_depth < t->product->depth ? t->part_rows : rows_at_a_time(t);
    made.a = carve(space, reads_a_in_place(t) ? 0 : rows_at_a_time(t) * made.a_stride);
    made.b = carve(space, block_floats * made.b_stride);
    made.sums = carve(space, t->staged ? sum_rows * made.b_stride : 0);
    return made;
}

static int64_t buffer_floats(const tiling *t)
{
    carver space = {0};
    carve_buffers(t, &space);
    return space.used;
}

/* The workspace begins with the copies of c for all parts of the depth but the first. */
static int64_t copy_floats(const tiling *t)
{
    return size_round_up(t->product->rows * t->product->columns, LINE_FLOATS);
}

int64_t multiply_workspace_bytes(const cpu_context *context, const matrix_product *product)
{
    tiling t = tile_product(context, product);
    int64_t threads = part_count(&t) > 1 ? context->threads : 1;
    return ((t.depth_parts - 1) * copy_floats(&t) + threads * buffer_floats(&t)) * (int64_t)sizeof(float);
}

/* ---- One part ---- */

typedef struct {
    const tiling *tiling;
    buffers buffers;
    rectangle area; /* of c */
    int64_t depth_part, first_depth, end_depth;
} part;

static rectangle as_stored(rectangle block, bool transposed)
{
    return transposed ? (rectangle){block.column, block.columns, block.row, block.rows} : block;
}

/* Plans to fetch a block while `rows` of the part are multiplied. Patches need no help: neighbouring ones lie
 * side by side. */
static upcoming fetch_plan(const part *job, const matrix *m, rectangle block, int64_t rows)
{
    if (!is_ordinary(m) || block.rows <= 0 || block.columns <= 0) {
        return (upcoming){0};
    }
    const char *data = is_widened(m) ? m->stored.data : m->values.data;
    int64_t bits = m->stored.dtype == TRAINRT_NF4 ? 4 : is_widened(m) || m->values.bf16 ? 16 : 32;
    int64_t first = m->origin + block.row * m->image_stride + block.column;
    upcoming next = {.first_row = data + first * bits / 8,
                     .rows = block.rows,
                     .row_bytes = block.columns * bits / 8,
                     .stride_bytes = m->image_stride * bits / 8};
    pace_fetching(&next, rows, job->area.columns);
    return next;
}

static void point_at_a(const part *job, rectangle wanted, block_product *block)
{
    const tiling *t = job->tiling;
    const matrix_product *p = t->product;
    if (reads_a_in_place(t)) {
        int64_t first = p->a.origin + wanted.row * p->a.image_stride + wanted.column;
        block->a = (const float *)p->a.values.data + first / t->per_float;
        block->a_stride = p->a.image_stride / t->per_float;
        block->a_step = 1;
        return;
    }
    int64_t stride = p->a_transposed ? rows_at_a_time(t) : job->buffers.a_stride;
    gatherer *in_pairs = p->a_transposed ? gather_column_pairs : gather_row_pairs;
    (is_paired(t) ? in_pairs : gather_block)(&p->a, as_stored(wanted, p->a_transposed), job->buffers.a,
                                             stride);
    block->a = job->buffers.a;
    block->a_stride = p->a_transposed ? 1 : stride;
    block->a_step = p->a_transposed ? stride : 1;
}

static void copy_b(const part *job, rectangle wanted)
{
    const matrix_product *p = job->tiling->product;
    gatherer *in_pairs = p->b_transposed ? gather_row_pairs_transposed : gather_column_pairs;
    gatherer *in_floats = p->b_transposed ? gather_transposed : gather_block;
    (is_paired(job->tiling) ? in_pairs : in_floats)(&p->b, as_stored(wanted, p->b_transposed), job->buffers.b,
                                                    job->buffers.b_stride);
}

/* Has the tiles write the finished sums of an ordinary bf16 matrix straight to their place. */
static void point_at_rounded_c(const part *job, int64_t row, block_product *block)
{
    const matrix_product *p = job->tiling->product;
    int64_t at = p->c.origin + row * p->c.image_stride + job->area.column;
    block->rounded = (uint16_t *)p->c.values.data + at;
    block->rounded_base = p->base.data != NULL ? (const uint16_t *)p->base.data + at : NULL;
    block->rounded_stride = p->c.image_stride;
}

static void point_at_c(const part *job, int64_t row, int64_t k, block_product *block)
{
    const tiling *t = job->tiling;
    const matrix_product *p = t->product;
    const float *first_base = NULL;
    if (t->staged) {
        block->c_stride = job->buffers.b_stride;
        block->c =
            job->buffers.sums + (t->block_depth < p->depth ? row - job->area.row : 0) * block->c_stride;
    } else if (job->depth_part > 0) {
        block->c_stride = p->columns;
        block->c =
            t->workspace + (job->depth_part - 1) * copy_floats(t) + row * p->columns + job->area.column;
    } else {
        int64_t at = p->c.origin + row * p->c.image_stride + job->area.column;
        block->c_stride = p->c.image_stride;
        block->c = (float *)p->c.values.data + at;
        first_base = p->base.data != NULL ? (const float *)p->base.data + at : NULL;
    }
    block->base = k == job->first_depth ? first_base : block->c;
    block->bias = k == 0 && p->bias != NULL ? p->bias + job->area.column : NULL;
}

/* Adds the terms from depth `k` on, as many as a block of b holds. */
static void multiply_by_block(const part *job, int64_t k)
{
    const tiling *t = job->tiling;
    const matrix_product *p = t->product;
    rectangle area = job->area;
    int64_t depth = size_min(t->block_depth, job->end_depth - k);
    block_product block = {.columns = area.columns,
                           .depth = size_divide_up(depth, t->per_float),
                           .paired = is_paired(t),
                           .b = job->buffers.b,
                           .b_stride = job->buffers.b_stride};
    if (depth > 0) {
        copy_b(job, (rectangle){k, depth, area.column, area.columns});
    }
    int64_t end_row = area.row + area.rows;
    int64_t next_k = k + depth;
    int64_t next_depth = size_min(t->block_depth, job->end_depth - next_k);
    bool leaves_stage = t->staged && next_depth == 0;
    rectangle next_b_block = {next_k, next_depth, area.column, area.columns};
    upcoming next_b =
        fetch_plan(job, &p->b, as_stored(next_b_block, p->b_transposed), size_min(area.rows, FETCH_B_ROWS));
    for (int64_t row = area.row; row < end_row; row += block.rows) {
        block.rows = size_min(rows_at_a_time(t), end_row - row);
        int64_t next_row = row + block.rows;
        rectangle next_a_block = {next_row, size_min(block.rows, end_row - next_row), k, depth};
        if (next_row == end_row) {
            next_a_block = (rectangle){area.row, size_min(rows_at_a_time(t), area.rows), next_k, next_depth};
        }
        upcoming next_a = fetch_plan(job, &p->a, as_stored(next_a_block, p->a_transposed), block.rows);
        block.next_a = &next_a;
        block.next_b = end_row - next_row < FETCH_B_ROWS ? &next_b : NULL;
        point_at_a(job, (rectangle){row, block.rows, k, depth}, &block);
        point_at_c(job, row, k, &block);
        if (leaves_stage && is_ordinary(&p->c)) {
            point_at_rounded_c(job, row, &block);
        }
        multiply_block(&block);
        if (leaves_stage && !is_ordinary(&p->c)) {
            scatter_block(block.c, block.c_stride, p->base, &p->c,
                          (rectangle){row, block.rows, area.column, area.columns});
        }
    }
}

/* Neighbouring parts have the same rows of a, so threads find them in the cache that they share. */
static void multiply_part(const void *context, int64_t index, int32_t thread)
{
    const tiling *t = context;
    const matrix_product *p = t->product;
    carver space = {t->workspace, (t->depth_parts - 1) * copy_floats(t) + thread * buffer_floats(t)};
    int64_t column = index % t->column_parts * t->block_columns;
    int64_t row = index / t->column_parts % t->row_parts * t->part_rows;
    part job = {.tiling = t,
                .buffers = carve_buffers(t, &space),
                .area = {row, size_min(t->part_rows, p->rows - row), column,
                         size_min(t->block_columns, p->columns - column)},
                .depth_part = index / t->column_parts / t->row_parts};
    job.first_depth = job.depth_part * t->part_depth;
    job.end_depth = size_min(job.first_depth + t->part_depth, p->depth);
    int64_t k = job.first_depth;
    do {
        multiply_by_block(&job, k);
        k += t->block_depth;
    } while (k < job.end_depth);
}

typedef struct {
    float *sums;
    const float *copies;
    int64_t copy_count, elements;
} addition;

enum { ADDITION_PART = 16384 };

static void add_part_of_copies(const void *context, int64_t index, int32_t thread)
{
    (void)thread;
    const addition *job = context;
    float *sums = job->sums;
    int64_t end = size_min((index + 1) * ADDITION_PART, job->elements);
    for (int64_t i = 0; i < job->copy_count; i++) {
        const float *copy = job->copies + i * size_round_up(job->elements, LINE_FLOATS);
        for (int64_t at = index * ADDITION_PART; at < end; at += LANES) {
            store_floats(sums + at, end - at, load_floats(sums + at, end - at) + load_whole(copy + at));
        }
    }
}

void add_copies(const cpu_context *context, float *sums, const float *copies, int64_t copy_count,
                int64_t elements)
{
    if (copy_count > 0) {
        addition job = {sums, copies, copy_count, elements};
        cpu_for_parts(context, size_divide_up(elements, ADDITION_PART), add_part_of_copies, &job);
    }
}

void multiply(const cpu_context *context, const matrix_product *product, void *workspace)
{
    tiling t = tile_product(context, product);
    t.workspace = workspace;
    cpu_for_parts(context, part_count(&t), multiply_part, &t);
    add_copies(context, product->c.values.data, workspace, t.depth_parts - 1,
               product->rows * product->columns);
}
