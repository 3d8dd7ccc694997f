/* Converting between dtypes, which includes widening and dequantising a stored weight. */
#include "ops/kernels/cpu/vector/stored.h"

static void convert_range(const op_call *call, int64_t first, int64_t end)
{
    stored_array x = stored_input(call, 0);
    array y = output_array(call, 0);
    for (int64_t at = first * LANES; at < size_min(end * LANES, x.elements); at += LANES) {
        store(y, at, x.elements - at, load_stored(x, at, x.elements - at));
    }
}

/* Ranges count whole vectors, so that none of those spans two blocks of nf4. */
static void convert(const op_call *call)
{
    cpu_for_ranges(call, size_divide_up(type_elements(call->signature->outputs), LANES), LANES,
                   convert_range);
}

const cpu_op PER_VARIANT(convert_ops)[] = {
    CPU_OP("convert", convert),
    END_OF_OPS,
};
