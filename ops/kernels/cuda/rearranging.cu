/* Ops that move bytes without looking at them. They are kernels and not cudaMemcpy calls, which could queue
 * behind swaps on the copy engines. */
#include "ops/compile/primitives.h"
#include "ops/kernels/cuda/launch.cuh"

/* A rectangle of bytes. The pitches are the distances between rows. */
struct block_copy {
    const char *from;
    char *to;
    int64_t rows;
    int64_t row_bytes;
    int64_t from_pitch_bytes;
    int64_t to_pitch_bytes;
};

template <typename Word> KERNEL copy_kernel(block_copy copy)
{
    int64_t row_words = copy.row_bytes / (int64_t)sizeof(Word);
    int64_t row = thread_index() / row_words;
    int64_t word = thread_index() - row * row_words;
    if (row < copy.rows) {
        reinterpret_cast<Word *>(copy.to + row * copy.to_pitch_bytes)[word] =
            reinterpret_cast<const Word *>(copy.from + row * copy.from_pitch_bytes)[word];
    }
}

template <typename Word>
static trainrt_status copy_in_words(const cuda_context *context, const block_copy &copy, trainrt_error *error)
{
    int64_t words = copy.rows * copy.row_bytes / (int64_t)sizeof(Word);
    return launch(context, error, copy_kernel<Word>, thread_for_each(words), copy);
}

/* Takes the widest word that every address is a multiple of. */
static trainrt_status copy_block(const cuda_context *context, const block_copy &copy, trainrt_error *error)
{
    uintptr_t bits = (uintptr_t)copy.from | (uintptr_t)copy.to |
                     (uintptr_t)(copy.row_bytes | copy.from_pitch_bytes | copy.to_pitch_bytes);
    if (bits % sizeof(uint4) == 0) {
        return copy_in_words<uint4>(context, copy, error);
    }
    if (bits % sizeof(uint32_t) == 0) {
        return copy_in_words<uint32_t>(context, copy, error);
    }
    return copy_in_words<uint8_t>(context, copy, error);
}

trainrt_status cuda_copy(const cuda_context *context, const void *from, void *to, int64_t bytes,
                         trainrt_error *error)
{
    return copy_block(context, {static_cast<const char *>(from), static_cast<char *>(to), 1, bytes, 0, 0},
                      error);
}

static trainrt_status run_concat(const op_call *call, trainrt_error *error)
{
    const op_signature *signature = call->signature;
    const tensor_type *type = &signature->outputs[0];
    int64_t element_bytes = dtype_element_bytes(type->dtype);
    int64_t columns = type_last_dim(type);
    int64_t input_start =
        -SETTINGS_OF(concat_settings, signature)->start; /* the output's column at which an input begins */
    for (int32_t index = 0; index < signature->input_count; index++) {
        int64_t input_columns = type_last_dim(&signature->inputs[index]);
        int64_t begin = size_max(input_start, 0);
        int64_t end = size_min(input_start + input_columns, columns);
        if (begin < end) {
            block_copy copy = {static_cast<const char *>(call->inputs[index]) +
                                   (begin - input_start) * element_bytes,
                               static_cast<char *>(call->outputs[0]) + begin * element_bytes,
                               type_elements(type) / columns,
                               (end - begin) * element_bytes,
                               input_columns * element_bytes,
                               columns * element_bytes};
            TRY(copy_block(context_of(call), copy, error));
        }
        input_start += input_columns;
    }
    return TRAINRT_OK;
}

extern "C" const op_kernel cuda_rearranging_kernels[] = {
    {"concat", nullptr, run_concat, nullptr},
    {},
};
