/* Cuts a product into blocks for the caches and into parts for the threads.
 *
 * A thread copies a block of b, which then stays in its second-level cache while the rows of a go by, a strip
 * at a time. The copy is where bf16 is widened, transposes are undone and patches are cut out of images.
 * Threads share nothing, so they never wait for each other. */
#include "ops/cpu/vector/multiply.h"

enum {
    BLOCK_FLOATS = 65536, /* of b: half of a small second-level cache */
    MOST_BLOCK_COLUMNS = 256,
    MOST_BLOCK_DEPTH = 384,
    TRANSPOSED_ROWS = 48, /* of a at a time: whole strips, and whole cache lines */
    MOST_STAGED_ROWS = 384,
    SMALLEST_SHARED_PRODUCT = 1 << 19, /* multiply-adds */
};

typedef struct {
    const matrix_product *product;
    float *workspace;
    int64_t block_columns, block_depth;
    int64_t part_rows, part_depth;
    int64_t row_parts, column_parts, depth_parts;
    bool staged; /* sums are gathered in the workspace, because c is bf16 or its rows are scattered */
} tiling;

/* The size of the pieces when `size` is cut evenly into as few as `most` allows. */
static int64_t even_piece(int64_t size, int64_t most, int64_t multiple)
{
    size = size_max(size, 1);
    return size_round_up(size_divide_up(size, size_divide_up(size, most)), multiple);
}

static void cut(tiling *t, int64_t row_parts, int64_t depth_parts)
{
    const matrix_product *p = t->product;
    t->part_rows = size_round_up(size_divide_up(p->rows, row_parts), TILE_ROWS);
    t->row_parts = size_divide_up(p->rows, t->part_rows);
    t->part_depth = size_round_up(size_divide_up(size_max(p->depth, 1), depth_parts), LINE_FLOATS);
    t->depth_parts = size_divide_up(size_max(p->depth, 1), t->part_depth);
    int64_t most_depth = size_min(MOST_BLOCK_DEPTH, BLOCK_FLOATS / t->block_columns);
    t->block_depth = even_piece(t->part_depth, most_depth - most_depth % LINE_FLOATS, LINE_FLOATS);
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
    tiling best = {.product = p, .staged = !is_plain_floats(&p->c)};
    best.block_columns = even_piece(p->columns, MOST_BLOCK_COLUMNS, TILE_COLUMNS);
    best.column_parts = size_divide_up(p->columns, best.block_columns);
    cut(&best, 1, 1);
    bool keeps_sums = best.staged && best.block_depth < p->depth;
    int64_t fewest_row_parts = keeps_sums ? size_divide_up(p->rows, MOST_STAGED_ROWS) : 1;
    cut(&best, fewest_row_parts, 1);
    if ((double)p->rows * (double)p->columns * (double)p->depth < SMALLEST_SHARED_PRODUCT) {
        return best;
    }
    int64_t threads = context->threads;
    bool few_sums = p->rows * p->columns <= threads * BLOCK_FLOATS; /* so that copies of c stay small */
    int64_t most_depth_parts = few_sums && !best.staged ? 4 * threads : 1;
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

static int64_t rows_at_a_time(const matrix_product *p)
{
    return p->a_transposed ? TRANSPOSED_ROWS : 2 * TILE_ROWS;
}

static buffers carve_buffers(const tiling *t, carver *space)
{
    buffers made = {.a_stride = spread_stride(t->block_depth + LANES),
                    .b_stride = spread_stride(t->block_columns + 1)};
    int64_t sum_rows = t->block_depth < t->product->depth ? t->part_rows : rows_at_a_time(t->product);
    made.a = carve(space, rows_at_a_time(t->product) * made.a_stride);
    made.b = carve(space, t->block_depth * made.b_stride);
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

static void gather_oriented(const matrix *m, bool transposed, rectangle block, float *to, int64_t stride)
{
    if (transposed) {
        gather_transposed(m, (rectangle){block.column, block.columns, block.row, block.rows}, to, stride);
    } else {
        gather_block(m, block, to, stride);
    }
}

static void point_at_a(const part *job, int64_t row, int64_t k, block_product *block)
{
    const matrix_product *p = job->tiling->product;
    if (is_plain_floats(&p->a) && !p->a_transposed) {
        block->a = (const float *)p->a.values.data + p->a.origin + row * p->a.image_stride + k;
        block->a_stride = p->a.image_stride;
        return;
    }
    block->a = job->buffers.a;
    block->a_stride = job->buffers.a_stride;
    gather_oriented(&p->a, p->a_transposed, (rectangle){row, block->rows, k, block->depth}, job->buffers.a,
                    block->a_stride);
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
    const matrix_product *p = job->tiling->product;
    rectangle area = job->area;
    block_product block = {.columns = area.columns,
                           .depth = size_min(job->tiling->block_depth, job->end_depth - k),
                           .a_step = 1,
                           .b = job->buffers.b,
                           .b_stride = job->buffers.b_stride};
    if (block.depth > 0) {
        gather_oriented(&p->b, p->b_transposed, (rectangle){k, block.depth, area.column, area.columns},
                        job->buffers.b, block.b_stride);
    }
    for (int64_t row = area.row; row < area.row + area.rows; row += block.rows) {
        block.rows = size_min(rows_at_a_time(p), area.row + area.rows - row);
        point_at_a(job, row, k, &block);
        point_at_c(job, row, k, &block);
        multiply_block(&block);
        if (job->tiling->staged && k + block.depth == job->end_depth) {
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

static void add_copies(const void *context, int64_t index, int32_t thread)
{
    (void)thread;
    const tiling *t = context;
    const matrix_product *p = t->product;
    int64_t row = index * TRANSPOSED_ROWS;
    rectangle area = {row, size_min(TRANSPOSED_ROWS, p->rows - row), 0, p->columns};
    for (int64_t copy = 0; copy < t->depth_parts - 1; copy++) {
        scatter_block(t->workspace + copy * copy_floats(t) + row * p->columns, p->columns, p->c.values, &p->c,
                      area);
    }
}

void multiply(const cpu_context *context, const matrix_product *product, void *workspace)
{
    tiling t = tile_product(context, product);
    t.workspace = workspace;
    cpu_for_parts(context, part_count(&t), multiply_part, &t);
    if (t.depth_parts > 1) {
        cpu_for_parts(context, size_divide_up(product->rows, TRANSPOSED_ROWS), add_copies, &t);
    }
}
