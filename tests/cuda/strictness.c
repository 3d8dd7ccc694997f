/* Makes mistakes on purpose, without the back end, to show that the emulator catches them. */
#include <cublasLt.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/planted.h"
#include "tests/support/testing.h"

enum { BUFFER_BYTES = 1024, SEEDS = 16 };

typedef struct {
    cudaStream_t first;
    cudaStream_t second;
    cudaEvent_t event;
    void *device;
    void *pinned;
} bench;

#define assert_cuda(call) assert_int_equal(call, 0)

static bench open_bench(uint64_t seed)
{
    emulator_settings settings = emulator_defaults();
    settings.seed = seed;
    emulator_configure(&settings);
    bench b;
    assert_cuda(cudaStreamCreateWithFlags(&b.first, cudaStreamNonBlocking));
    assert_cuda(cudaStreamCreateWithFlags(&b.second, cudaStreamNonBlocking));
    assert_cuda(cudaEventCreateWithFlags(&b.event, cudaEventDisableTiming));
    assert_cuda(cudaMalloc(&b.device, BUFFER_BYTES));
    assert_cuda(cudaHostAlloc(&b.pinned, BUFFER_BYTES, cudaHostAllocDefault));
    return b;
}

static void close_bench(const bench *b)
{
    assert_cuda(cudaStreamDestroy(b->first));
    assert_cuda(cudaStreamDestroy(b->second));
    assert_cuda(cudaEventDestroy(b->event));
    assert_cuda(cudaFree(b->device));
    assert_cuda(cudaFreeHost(b->pinned));
    assert_int_equal(emulator_look().live_objects, 0);
}

#define assert_violation(call, words)                                                                        \
    do {                                                                                                     \
        assert_int_not_equal(call, 0);                                                                       \
        emulator_report report = emulator_look();                                                            \
        assert_contains(report.last_violation, words);                                                       \
    } while (0)

static void download(const bench *b, cudaStream_t stream)
{
    assert_cuda(cudaMemcpyAsync(b->pinned, b->device, BUFFER_BYTES, cudaMemcpyDeviceToHost, stream));
    assert_cuda(cudaStreamSynchronize(stream));
}

static bool is_reversed(const bench *b, int offset)
{
    for (int i = 0; i < PLANTED_THREADS; i++) {
        if (((const int *)b->pinned)[i] != offset + PLANTED_THREADS - 1 - i) {
            return false;
        }
    }
    return true;
}

typedef enum { WAIT_AFTER_RECORD, NO_WAIT, WAIT_FOR_OLD_RECORD } ordering;

/* Counts the seeds under which a copy on one stream sees what a kernel on another wrote. */
static int right_results(planted_fault fault, ordering order)
{
    static int offset; /* new for every launch, so that stale shared memory never holds the answer */
    int right = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        bench b = open_bench(seed);
        offset += PLANTED_THREADS;
        assert_cuda(cudaEventRecord(b.event, b.first));
        assert_cuda(launch_reversal(fault, offset, b.device, b.first));
        if (order == WAIT_FOR_OLD_RECORD) {
            assert_cuda(cudaStreamWaitEvent(b.second, b.event, 0));
        }
        assert_cuda(cudaEventRecord(b.event, b.first));
        if (order == WAIT_AFTER_RECORD) {
            assert_cuda(cudaStreamWaitEvent(b.second, b.event, 0));
        }
        download(&b, b.second);
        right += is_reversed(&b, offset);
        close_bench(&b);
    }
    return right;
}

static void only_an_event_orders_two_streams(void **state)
{
    (void)state;
    assert_int_equal(right_results(NO_FAULT, WAIT_AFTER_RECORD), SEEDS);
    assert_in_range(right_results(NO_FAULT, NO_WAIT), 1, SEEDS - 1);
    assert_in_range(right_results(NO_FAULT, WAIT_FOR_OLD_RECORD), 1, SEEDS - 1);
}

static void a_missing_barrier_gives_wrong_results(void **state)
{
    (void)state;
    assert_int_equal(right_results(MISSING_BARRIER, WAIT_AFTER_RECORD), 0);
}

static void divergence_ruins_the_context(void **state)
{
    (void)state;
    const planted_fault faults[] = {DIVERGENT_BARRIER, DIVERGENT_SHUFFLE};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        bench b = open_bench(i);
        assert_cuda(launch_reversal(faults[i], 0, b.device, b.first));
        assert_violation(cudaStreamSynchronize(b.first), "do not all reach");
        assert_int_equal(launch_reversal(NO_FAULT, 0, b.device, b.first), cudaErrorLaunchFailure);
        close_bench(&b);
    }
}

static void the_host_cannot_read_device_memory(void **state)
{
    (void)state;
    bench b = open_bench(0);
    assert_cuda(launch_reversal(NO_FAULT, 0, b.device, b.first));
    download(&b, b.first);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL);
        _exit(*(volatile int *)b.device);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    close_bench(&b);
}

static void misuse_of_the_runtime_is_refused(void **state)
{
    (void)state;
    bench b = open_bench(0);
    int ordinary[PLANTED_THREADS];
    const enum cudaMemcpyKind down = cudaMemcpyDeviceToHost;
    assert_violation(cudaMemcpyAsync(ordinary, b.device, sizeof ordinary, down, b.first), "pinned");
    assert_violation(cudaMemcpyAsync(b.device, b.pinned, 4, down, b.first), "device side");
    assert_violation(cudaMemcpyAsync(b.pinned, (char *)b.device + 1, BUFFER_BYTES, down, b.first),
                     "device side");
    assert_violation(cudaMemcpyAsync(b.pinned, b.device, 4, down, NULL), "default stream");
    assert_violation(launch_reversal(NO_FAULT, 0, ordinary, b.first), "host memory");
    assert_violation(cudaStreamWaitEvent(b.first, b.event, 0), "never recorded");
    assert_cuda(launch_reversal(NO_FAULT, 0, b.device, b.first));
    assert_violation(cudaFree(b.device), "streams have work");
    close_bench(&b);
}

/* D [2, 1] = op(A) B, with A stored as 2 x 3 and B as 3 x 1. */
static cublasStatus_t multiply(const bench *b, int32_t transposes_a)
{
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
    cublasLtMatrixLayout_t layouts[3];
    uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_NONE;
    assert_cuda(cublasLtCreate(&handle));
    assert_cuda(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    assert_cuda(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposes_a, 4));
    assert_cuda(cublasLtMatmulPreferenceCreate(&preference));
    assert_cuda(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                     &schemes, 4));
    assert_cuda(cublasLtMatrixLayoutCreate(&layouts[0], CUDA_R_32F, 2, 3, 2));
    assert_cuda(cublasLtMatrixLayoutCreate(&layouts[1], CUDA_R_32F, 3, 1, 3));
    assert_cuda(cublasLtMatrixLayoutCreate(&layouts[2], CUDA_R_32F, 2, 1, 2));
    cublasLtMatmulHeuristicResult_t choice;
    int count;
    cublasStatus_t result = cublasLtMatmulAlgoGetHeuristic(
        handle, operation, layouts[0], layouts[1], layouts[2], layouts[2], preference, 1, &choice, &count);
    if (result == CUBLAS_STATUS_SUCCESS) {
        float *a = b->device;
        result =
            cublasLtMatmul(handle, operation, &(float){1}, a, layouts[0], a + 64, layouts[1], &(float){0},
                           a + 128, layouts[2], a + 128, layouts[2], &choice.algo, NULL, 0, b->first);
    }
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        assert_cuda(cublasLtMatrixLayoutDestroy(layouts[i]));
    }
    assert_cuda(cublasLtMatmulPreferenceDestroy(preference));
    assert_cuda(cublasLtMatmulDescDestroy(operation));
    assert_cuda(cublasLtDestroy(handle));
    return result;
}

static void cublas_is_column_major(void **state)
{
    (void)state;
    bench b = open_bench(0);
    float *host = b.pinned;
    memcpy(host, (float[]){1, 2, 3, 4, 5, 6}, 6 * sizeof *host); /* its rows are 1 3 5 and 2 4 6 */
    memcpy(host + 64, (float[]){100, 10, 1}, 3 * sizeof *host);
    assert_cuda(cudaMemcpyAsync(b.device, host, BUFFER_BYTES, cudaMemcpyHostToDevice, b.first));
    assert_cuda(multiply(&b, CUBLAS_OP_N));
    download(&b, b.first);
    assert_true(host[128] == 135 && host[129] == 246);
    assert_violation(multiply(&b, CUBLAS_OP_T), "do not make a product");
    close_bench(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_event_orders_two_streams),
        cmocka_unit_test(a_missing_barrier_gives_wrong_results),
        cmocka_unit_test(divergence_ruins_the_context),
        cmocka_unit_test(the_host_cannot_read_device_memory),
        cmocka_unit_test(misuse_of_the_runtime_is_refused),
        cmocka_unit_test(cublas_is_column_major),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
