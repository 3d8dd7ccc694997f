/* cuDNN's descriptors. Each is passed on to the real cuDNN, which judges it, lists the engines and sizes the
 * workspace, and is recorded so that the graph can be computed here.
 *
 * Where the caller gives its handle, the real cuDNN gets the description of an H100 in h100.json, and so
 * needs no GPU. That was put together from public figures and not read from a card. */
#include <dlfcn.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/cudnn_records.h"

#define OK CUDNN_STATUS_SUCCESS
#define BAD CUDNN_STATUS_BAD_PARAM
#define INJECTED CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED

typedef struct {
    __typeof__(cudnnBackendCreateDescriptor) *create;
    __typeof__(cudnnBackendDestroyDescriptor) *destroy;
    __typeof__(cudnnBackendSetAttribute) *set;
    __typeof__(cudnnBackendGetAttribute) *get;
    __typeof__(cudnnBackendFinalize) *finalize;
    __typeof__(cudnnGetVersion) *version;
    __typeof__(cudnnGetErrorString) *error_string;
    __typeof__(cudnnGetLastErrorString) *last_error;
    cudnnBackendDescriptor_t h100;
} real_library;

/* Without a GPU, the real cuDNN leaks a little whenever it tries an engine. The caller's own leaks of
 * descriptors show in the count of live objects. */
static void excuse_leaks(bool excused)
{
#ifdef __SANITIZE_ADDRESS__
    (excused ? __lsan_disable : __lsan_enable)();
#else
    (void)excused;
#endif
}

static void insist(bool condition, const char *what)
{
    if (!condition) {
        violation("cannot %s", what);
        abort();
    }
}

static void bind(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    insist(symbol != NULL, "find a function in the real cuDNN");
    memcpy(function, &symbol, sizeof symbol);
}

static void describe_h100(real_library *cudnn)
{
    char json[2048];
    FILE *file = fopen(H100_JSON_PATH, "re");
    insist(file != NULL, "open " H100_JSON_PATH);
    int64_t length = (int64_t)fread(json, 1, sizeof json, file);
    fclose(file);
    insist(cudnn->create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &cudnn->h100) == OK &&
               cudnn->set(cudnn->h100, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length,
                          json) == OK &&
               cudnn->finalize(cudnn->h100) == OK,
           "describe an H100 to the real cuDNN");
}

static const real_library *real(void)
{
    static real_library cudnn;
    if (cudnn.h100 == NULL) {
        /* Engines that are compiled at run time want a driver. The toolkit's stub has the driver's name, so
         * once it is loaded they find it, and no real GPU is touched. */
        insist(dlopen(DRIVER_STUB_PATH, RTLD_NOW) != NULL, "load " DRIVER_STUB_PATH);
        void *library = dlopen(CUDNN_PATH, RTLD_NOW);
        insist(library != NULL, "load " CUDNN_PATH);
        bind(library, "cudnnBackendCreateDescriptor", &cudnn.create);
        bind(library, "cudnnBackendDestroyDescriptor", &cudnn.destroy);
        bind(library, "cudnnBackendSetAttribute", &cudnn.set);
        bind(library, "cudnnBackendGetAttribute", &cudnn.get);
        bind(library, "cudnnBackendFinalize", &cudnn.finalize);
        bind(library, "cudnnGetVersion", &cudnn.version);
        bind(library, "cudnnGetErrorString", &cudnn.error_string);
        bind(library, "cudnnGetLastErrorString", &cudnn.last_error);
        describe_h100(&cudnn);
    }
    return &cudnn;
}

size_t cudnnGetVersion(void)
{
    return real()->version();
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    return real()->error_string(status);
}

void cudnnGetLastErrorString(char *message, size_t max_size)
{
    real()->last_error(message, max_size);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    FAIL_IF_WANTED(CUDNN_STATUS_NOT_INITIALIZED);
    *handle = object_create(sizeof **handle);
    (*handle)->gpu = current_gpu();
    return OK;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    object_destroy(handle);
    FAIL_IF_WANTED(CUDNN_STATUS_INTERNAL_ERROR);
    return OK;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    FAIL_IF_WANTED(CUDNN_STATUS_INTERNAL_ERROR);
    handle->stream = streamId;
    return OK;
}

record *record_retain(record *self)
{
    self->references++;
    return self;
}

void record_release(record *self)
{
    if (self == NULL || --self->references > 0) {
        return;
    }
    for (int i = 0; i < self->attribute_count; i++) {
        const recorded_attribute *attribute = &self->attributes[i];
        for (int64_t j = 0; j < attribute->count && attribute->type == CUDNN_TYPE_BACKEND_DESCRIPTOR; j++) {
            record_release(((record **)attribute->values)[j]);
        }
        free(attribute->values);
    }
    record_release(self->graph);
    object_destroy(self);
}

const recorded_attribute *record_find(const record *self, cudnnBackendAttributeName_t name)
{
    for (int i = 0; i < self->attribute_count; i++) {
        if (self->attributes[i].name == name) {
            return &self->attributes[i];
        }
    }
    return NULL;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    FAIL_IF_WANTED(INJECTED);
    cudnnBackendDescriptor_t created;
    cudnnStatus_t result = real()->create(descriptorType, &created);
    if (result == OK) {
        record *self = object_create(sizeof *self);
        *self = (record){.real = created, .type = descriptorType, .references = 1};
        *descriptor = self;
    }
    return result;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    record *self = descriptor;
    DEMAND(self != NULL && self->real != NULL, BAD, "a dead cuDNN descriptor is destroyed");
    cudnnStatus_t result = real()->destroy(self->real);
    self->real = NULL;
    record_release(self);
    FAIL_IF_WANTED(CUDNN_STATUS_INTERNAL_ERROR);
    return result;
}

static size_t bytes_of(cudnnBackendAttributeType_t type)
{
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
        return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        return 8;
    default:
        return 4;
    }
}

/* An array for free. */
static cudnnBackendDescriptor_t *real_descriptors(record *const *records, int64_t count)
{
    cudnnBackendDescriptor_t *descriptors = must_allocate((size_t)count, sizeof *descriptors);
    for (int64_t i = 0; i < count; i++) {
        descriptors[i] = records[i]->real;
    }
    return descriptors;
}

static cudnnStatus_t pass_on(const record *self, cudnnBackendAttributeName_t name,
                             cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    if (type == CUDNN_TYPE_HANDLE) {
        DEMAND((*(const cudnnHandle_t *)values)->gpu == current_gpu(), BAD,
               "a cuDNN handle's GPU is not the current one");
        return OK;
    }
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        return real()->set(self->real, name, type, count, values);
    }
    cudnnBackendDescriptor_t *descriptors = real_descriptors(values, count);
    cudnnStatus_t result = real()->set(self->real, name, type, count, descriptors);
    free(descriptors);
    return result;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void *arrayOfElements)
{
    FAIL_IF_WANTED(INJECTED);
    record *self = descriptor;
    DEMAND(!self->is_final && record_find(self, attributeName) == NULL &&
               self->attribute_count < MOST_ATTRIBUTES,
           BAD, "cuDNN attribute %d is set twice or too late", (int)attributeName);
    cudnnStatus_t result = pass_on(self, attributeName, attributeType, elementCount, arrayOfElements);
    if (result != OK) {
        return result;
    }
    size_t bytes = (size_t)elementCount * bytes_of(attributeType);
    void *values = memcpy(must_allocate(bytes, 1), arrayOfElements, bytes);
    for (int64_t i = 0; i < elementCount && attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR; i++) {
        record_retain(((record **)values)[i]);
    }
    self->attributes[self->attribute_count++] =
        (recorded_attribute){attributeName, attributeType, elementCount, values};
    return OK;
}

/* A bit for each of the numerical or behaviour notes of a configuration's engine. */
static uint32_t notes_of(const record *configuration, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type)
{
    cudnnBackendDescriptor_t engine;
    int32_t notes[32];
    int64_t count = 0;
    insist(real()->create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) == OK &&
               real()->get(configuration->real, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                           &count, &engine) == OK &&
               real()->get(engine, name, type, COUNT_OF(notes), &count, notes) == OK &&
               real()->destroy(engine) == OK,
           "read an engine's notes");
    uint32_t bits = 0;
    for (int64_t i = 0; i < count; i++) {
        bits |= UINT32_C(1) << notes[i];
    }
    return bits;
}

static cudnnStatus_t finalize_for_h100(const record *self, cudnnBackendAttributeName_t property)
{
    cudnnStatus_t result = real()->set(self->real, property, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &real()->h100);
    return result == OK ? real()->finalize(self->real) : result;
}

/* An engine that is compiled at run time ends by loading its kernel, which the stub refuses. To get so far
 * counts as success. */
static cudnnStatus_t compile_plan(const record *self)
{
    if (!emulator()->settings.compiles_kernels) {
        return OK;
    }
    cudnnStatus_t result = finalize_for_h100(self, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    char reason[1024] = "";
    real()->last_error(reason, sizeof reason);
    bool reached_driver =
        result == CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER && strstr(reason, "LoadData") != NULL;
    return reached_driver ? OK : result;
}

static cudnnStatus_t finalize_plan(record *self)
{
    DEMAND(record_find(self, CUDNN_ATTR_EXECUTION_PLAN_HANDLE) != NULL &&
               record_find(self, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) != NULL,
           BAD, "a plan lacks its handle or its engine");
    const record *configuration = RECORDED(record *, self, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    self->graph = record_retain(configuration->graph);
    self->numerical_notes =
        notes_of(configuration, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
    uint32_t behaviour = notes_of(configuration, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    bool is_compiled = (behaviour >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1) != 0;
    cudnnStatus_t result =
        is_compiled ? compile_plan(self) : finalize_for_h100(self, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    if (result != OK) {
        return result;
    }
    emulator()->report.cudnn_plans++;
    int64_t count;
    return real()->get(is_compiled ? configuration->real : self->real,
                       is_compiled ? CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE
                                   : CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                       CUDNN_TYPE_INT64, 1, &count, &self->workspace_bytes);
}

static cudnnStatus_t finalize_heuristic(const record *self)
{
    const emulator_settings *settings = &emulator()->settings;
    bool is_fused = operation_count(RECORDED(record *, self, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)) > 1;
    if (settings->lacks_engines || (is_fused && settings->fusion == FUSED_ABSENT)) {
        return CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN;
    }
    return finalize_for_h100(self, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    FAIL_IF_WANTED(INJECTED);
    record *self = descriptor;
    DEMAND(self->type != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR ||
               record_find(self, CUDNN_ATTR_OPERATIONGRAPH_HANDLE) != NULL,
           BAD, "a graph lacks its handle");
    excuse_leaks(true);
    cudnnStatus_t result = self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? finalize_plan(self)
                           : self->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR   ? finalize_heuristic(self)
                                                                               : real()->finalize(self->real);
    excuse_leaks(false);
    self->is_final = result == OK;
    return result;
}

static cudnnStatus_t get_attribute(const record *self, cudnnBackendAttributeName_t name,
                                   cudnnBackendAttributeType_t type, int64_t capacity, int64_t *count,
                                   void *values)
{
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
        DEMAND(self->is_final && type == CUDNN_TYPE_INT64, BAD, "a plan's workspace is asked for wrongly");
        *count = 1;
        *(int64_t *)values = self->workspace_bytes;
        return OK;
    }
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR || capacity == 0) {
        return real()->get(self->real, name, type, capacity, count, values);
    }
    record **records = values;
    cudnnBackendDescriptor_t *descriptors = real_descriptors(records, capacity);
    cudnnStatus_t result = real()->get(self->real, name, type, capacity, count, descriptors);
    free(descriptors);
    for (int64_t i = 0; result == OK && name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < *count; i++) {
        records[i]->graph = record_retain(RECORDED(record *, self, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
    }
    return result;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    FAIL_IF_WANTED(INJECTED);
    excuse_leaks(true);
    cudnnStatus_t result = get_attribute(descriptor, attributeName, attributeType, requestedElementCount,
                                         elementCount, arrayOfElements);
    excuse_leaks(false);
    return result;
}
