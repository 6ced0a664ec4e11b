// Calls every function of the C API from C99, with good arguments and with each pointer null. The
// package suite builds it against the installed library.

// A later field could land in padding, which older programs do not fill with zeros.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include <lanewise/lanewise.h>
#pragma GCC diagnostic pop

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(int holds, const char* what, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s\nlast error: %s\n", line, what, lanewise_last_error());
    exit(EXIT_FAILURE);
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == LANEWISE_OK)
#define FAILS(status, text, call) \
    EXPECT((call) == LANEWISE_##status && strstr(lanewise_last_error(), text) != NULL)
#define REFUSED(text, call) FAILS(INVALID_ARGUMENT, text, call)

static int pointers_seen, pointer_to_null;
static int is_nulled(void) { return pointers_seen++ == pointer_to_null; }

// Makes the call once with each P(pointer) null, which must be refused, and then as it is written.
#define P(pointer) (is_nulled() ? NULL : (pointer))
#define CALL(call)                                                                                 \
    for (pointer_to_null = 0, pointers_seen = 0; pointer_to_null <= pointers_seen;                 \
         ++pointer_to_null) {                                                                      \
        pointers_seen = 0;                                                                         \
        const lanewise_status status = (call);                                                     \
        expect(status == (pointer_to_null < pointers_seen ? LANEWISE_INVALID_ARGUMENT : 0), #call, \
               __LINE__);                                                                          \
    }

#define SIZED(type, name) type name = {.struct_size = sizeof name}
#define LIST(...) ((const int64_t[]){__VA_ARGS__})

// (2, 3) times (3, 2).
static const float a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 0, 0, 1, 1, -2}, product[] = {4, -4, 10, -7};
static lanewise_tensor *a_tensor, *b_tensor, *image;
static lanewise_matmul matmul = {.struct_size = sizeof matmul};
static const char* text;

static int is_product(float* c) {
    const int equal = memcmp(c, product, sizeof product) == 0;
    memset(c, 0, sizeof product);
    return equal;
}

// It destroys the tensor.
static int64_t offset_of(lanewise_tensor* tensor, size_t rank, const int64_t* index) {
    int64_t offset = -1;
    CALL(lanewise_tensor_offset_of(P(tensor), rank, P(index), P(&offset)));
    lanewise_tensor_destroy(tensor);
    return offset;
}

static void test_tensors(void) {
    const int64_t shape[] = {2, 5, 3}, at[] = {1, 4, 1};
    lanewise_tensor *t, *blocked;
    CALL(lanewise_tensor_dense(LANEWISE_F32, 3, P(shape), P(&t)));
    EXPECT(offset_of(t, 3, at) == 28);
    CALL(lanewise_tensor_ordered(LANEWISE_F32, 3, P(shape), P(LIST(2, 1, 0)), P(&t)));
    EXPECT(offset_of(t, 3, at) == 19);
    CALL(lanewise_tensor_channels_last(LANEWISE_F32, 3, P(shape), P(&t)));
    EXPECT(offset_of(t, 3, at) == 24);
    CALL(lanewise_tensor_strided(LANEWISE_F32, 3, P(shape), P(LIST(100, -3, 1)), 12, P(&t)));
    EXPECT(offset_of(t, 3, at) == 101);
    CALL(lanewise_tensor_permuted(P(a_tensor), 2, P(LIST(1, 0)), P(&t)));
    EXPECT(offset_of(t, 2, LIST(2, 0)) == 2);
    CALL(lanewise_tensor_transposed(P(a_tensor), P(&t)));
    EXPECT(offset_of(t, 2, LIST(0, 1)) == 3);
    CALL(lanewise_tensor_broadcast(P(a_tensor), 3, P(LIST(7, 2, 3)), P(&t)));
    EXPECT(offset_of(t, 3, LIST(6, 1, 1)) == 4);

    const size_t counts[] = {1, 2, 1};
    const lanewise_piece pieces[] = {{2, 24}, {2, 12}, {4, 1}, {3, 4}};
    lanewise_bool equal = 0;
    CALL(lanewise_tensor_channels_blocked(LANEWISE_BF16, 3, P(shape), 4, P(&blocked)));
    CALL(lanewise_tensor_from_pieces(LANEWISE_BF16, 3, P(shape), P(counts), P(pieces), 0, P(&t)));
    CALL(lanewise_tensor_equal(P(t), P(blocked), P(&equal)));
    EXPECT(equal);
    lanewise_tensor_destroy(t);
    CALL(lanewise_tensor_copy(P(blocked), LANEWISE_U4, P(&t)));
    OK(lanewise_tensor_equal(t, blocked, &equal));
    EXPECT(!equal);

    SIZED(lanewise_tensor_info, info);
    CALL(lanewise_tensor_get_info(P(t), P(&info)));
    EXPECT(info.type == LANEWISE_U4 && !info.is_strided && info.rank == 3 && info.shape[1] == 5);
    EXPECT(info.elements == 30 && info.reach_end == 48 && info.bytes == 24);
    SIZED(lanewise_dimension_info, dimension);
    CALL(lanewise_tensor_dimension(P(t), 1, P(&dimension)));
    EXPECT(dimension.size == 5 && dimension.padded_size == 8 && dimension.piece_count == 2);
    EXPECT(dimension.stride == 0 && dimension.pieces[0].stride == 12);
    FAILS(NOT_FOUND, "index", lanewise_tensor_dimension(t, 3, &dimension));
    CALL(lanewise_tensor_explain(P(t), P(&text)));
    EXPECT(strstr(text, "u4 (2, 5, 3)") == text);
    lanewise_tensor_destroy(t);
    lanewise_tensor_destroy(blocked);

    int bits;
    CALL(lanewise_type_bits(LANEWISE_S64, P(&bits)));
    CALL(lanewise_type_name(LANEWISE_F8_E5M2, P(&text)));
    EXPECT(bits == 64 && strcmp(text, "f8_e5m2") == 0);
    REFUSED("type is 0", lanewise_tensor_dense(LANEWISE_TYPE_DEFAULT, 3, shape, &t));
    EXPECT(t == NULL);
    REFUSED("type is 257", lanewise_tensor_dense(257, 3, shape, &t));
    REFUSED("at most 12", lanewise_tensor_dense(LANEWISE_F32, SIZE_MAX, shape, &t));
    REFUSED("-1", lanewise_tensor_dense(LANEWISE_F32, 1, LIST(-1), &t));
}

static void test_epilogues(void) {
    const double bounds[] = {0, 6};
    lanewise_epilogue* e;
    CALL(lanewise_epilogue_create(P(&e)));
    CALL(lanewise_epilogue_append(P(e), LANEWISE_STEP_CLIP, 2, P(bounds), NULL));
    CALL(lanewise_epilogue_append(e, LANEWISE_STEP_ADD, 0, NULL, P(a_tensor)));
    REFUSED("count is 1", lanewise_epilogue_append(e, LANEWISE_STEP_CLIP, 1, bounds, NULL));
    REFUSED("at most 0", lanewise_epilogue_append(e, LANEWISE_STEP_RELU, 1, bounds, NULL));
    REFUSED("takes none", lanewise_epilogue_append(e, LANEWISE_STEP_RELU, 0, NULL, a_tensor));
    REFUSED("scalar", lanewise_epilogue_append(e, LANEWISE_STEP_BIAS, 0, NULL, a_tensor));
    REFUSED("step is 36", lanewise_epilogue_append(e, 36, 0, NULL, NULL));
    REFUSED("step is -1", lanewise_epilogue_append(e, -1, 0, NULL, NULL));
    lanewise_epilogue_destroy(e);
}

// Plans an operator from these fields, each of whose P(pointers) is required.
#define PLAN(name, ...)                                                                           \
    CALL(lanewise_plan_##name(                                                                    \
        P((&(lanewise_##name){.struct_size = sizeof(lanewise_##name), __VA_ARGS__})), NULL, NULL, \
        P(&plan)));                                                                               \
    lanewise_plan_destroy(plan)

// Expects the operator to refuse these fields, with a message that has the text.
#define REFUSES(name, text, ...)                                                               \
    REFUSED(text, lanewise_plan_##name(                                                        \
                      &(lanewise_##name){.struct_size = sizeof(lanewise_##name), __VA_ARGS__}, \
                      NULL, NULL, &plan))
#define OUT_OF_RANGE(name, field, value, ...) \
    REFUSES(name, #field " is " #value, .field = value, __VA_ARGS__)
#define NEEDS_FLAG(name, field, ...) \
    REFUSES(name, #field " is given, but has_" #field " is not", .field = 1, __VA_ARGS__)

static void test_operators(void) {
    lanewise_plan* plan;
    const lanewise_tensor *t = image, *const *two = (const lanewise_tensor*[]){t, t};
    PLAN(convolution, .src = P(t), .weights = P(t), .stride = {P(LIST(2)), 1});
    PLAN(matmul, .src = P(t), .weights = P(t));
    PLAN(attention, .query = P(t), .key = P(t), .value = P(t));
    PLAN(softmax, .src = P(t));
    PLAN(pooling, .src = P(t), .window = {P(LIST(2)), 1});
    PLAN(resampling, .src = P(t), .scale_factors = P((double[]){2}), .scale_factor_count = 1);
    PLAN(local_response_norm, .src = P(t), .size = 3);
    PLAN(normalization, .src = P(t));
    PLAN(reduction, .src = P(t), .axes = {P(LIST(1)), 1});
    PLAN(reorder, .src = P(t));
    PLAN(elementwise, .src = P(t));
    PLAN(select, .mask = P(t), .src = P(t), .other = P(t));
    PLAN(sum, .sources = P(two), .source_count = 2);
    PLAN(prelu, .src = P(t), .weights = P(t));
    PLAN(concat, .sources = ((const lanewise_tensor*[]){t, P(t)}), .source_count = 2);
    PLAN(shuffle, .src = P(t));

    OUT_OF_RANGE(convolution, algorithm, 3, .src = t, .weights = t);
    OUT_OF_RANGE(matmul, math, 256, .src = t, .weights = t);
    OUT_OF_RANGE(attention, causal, -1, .query = t, .key = t, .value = t);
    OUT_OF_RANGE(pooling, kind, 3, .src = t);
    OUT_OF_RANGE(pooling, indices, 3, .src = t);
    OUT_OF_RANGE(resampling, kind, 3, .src = t);
    OUT_OF_RANGE(local_response_norm, kind, 2, .src = t);
    OUT_OF_RANGE(local_response_norm, even_window, 3, .src = t);
    OUT_OF_RANGE(normalization, kind, 4, .src = t);
    OUT_OF_RANGE(normalization, statistics, 4, .src = t);
    OUT_OF_RANGE(reduction, kind, 7, .src = t);

    NEEDS_FLAG(attention, scale, .query = t, .key = t, .value = t);
    NEEDS_FLAG(softmax, axis, .src = t);
    NEEDS_FLAG(local_response_norm, alpha, .src = t);
    NEEDS_FLAG(local_response_norm, beta, .src = t);
    NEEDS_FLAG(local_response_norm, k, .src = t);
    NEEDS_FLAG(normalization, axis, .src = t);
    NEEDS_FLAG(normalization, epsilon, .src = t);
    NEEDS_FLAG(shuffle, axis, .src = t);

    SIZED(lanewise_gradient, gradient);
    REFUSED("of is 0", lanewise_plan_matmul(&matmul, &gradient, NULL, &plan));
    gradient.of = LANEWISE_OF_SRC;
    FAILS(UNSUPPORTED, "gradients", lanewise_plan_matmul(&matmul, &gradient, NULL, &plan));
    gradient.reserved = 1;
    FAILS(UNSUPPORTED, "reserved", lanewise_plan_matmul(&matmul, &gradient, NULL, &plan));

    REFUSES(normalization, "groups is given", .src = t, .groups = 2);
    REFUSES(normalization, "axis is given", .src = t, .kind = LANEWISE_NORMALIZATION_BATCH,
            .has_axis = 1);
    REFUSES(normalization, "the type of dst is 12", .src = t, .dst.type = 12);
}

static void test_growth(void) {
    lanewise_plan* plan;
    struct {
        lanewise_matmul known;
        int64_t later;
    } longer = {matmul, 0};
    longer.known.struct_size = sizeof longer;
    OK(lanewise_plan_matmul(&longer.known, NULL, NULL, &plan));
    lanewise_plan_destroy(plan);
    longer.later = (int64_t)1 << 60;
    FAILS(UNSUPPORTED, "this version lacks",
          lanewise_plan_matmul(&longer.known, NULL, NULL, &plan));

    lanewise_matmul wrong = matmul;
    const int64_t* size = LIST(0, sizeof &wrong, sizeof wrong - 8, sizeof wrong + 4, -8, 1);
    for (; *size != 1; ++size) {
        wrong.struct_size = (size_t)*size;
        REFUSED("struct_size", lanewise_plan_matmul(&wrong, NULL, NULL, &plan));
    }

    struct {
        lanewise_tensor_info known;
        int64_t later;
    } info = {{.struct_size = sizeof &info, .elements = -1}, -1};
    REFUSED("struct_size of 8", lanewise_tensor_get_info(a_tensor, &info.known));
    EXPECT(info.known.elements == -1);
    info.known.struct_size = sizeof info;
    OK(lanewise_tensor_get_info(a_tensor, &info.known));
    EXPECT(info.known.struct_size == sizeof info && info.known.elements == 6 && info.later == 0);
}

static void test_plans(void) {
    lanewise_plan *plan, *forced;
    OK(lanewise_plan_matmul(&matmul, NULL, NULL, &plan));
    SIZED(lanewise_plan_info, info);
    SIZED(lanewise_parameter_info, parameter);
    SIZED(lanewise_candidate_info, candidate);
    SIZED(lanewise_kernel_info, kernel);
    const lanewise_tensor* dst;
    CALL(lanewise_plan_get_info(P(plan), P(&info)));
    CALL(lanewise_plan_parameter(P(plan), 0, P(&parameter)));
    CALL(lanewise_plan_tensor(P(plan), LANEWISE_DST, 0, P(&dst)));
    EXPECT(dst == info.dst && dst == parameter.tensor && parameter.written && !info.device);
    CALL(lanewise_role_name(parameter.role, P(&text)));
    EXPECT(strcmp(text, "dst") == 0);
    REFUSED("role is 25", lanewise_role_name(25, &text));
    FAILS(NOT_FOUND, "role", lanewise_plan_tensor(plan, LANEWISE_MEAN, 0, &dst));
    CALL(lanewise_plan_candidate(P(plan), 0, P(&candidate)));
    CALL(lanewise_plan_kernel(P(plan), 0, P(&kernel)));
    CALL(lanewise_plan_explain(P(plan), P(&text)));
    EXPECT(strstr(text, info.target) && strstr(text, candidate.strategy) && kernel.ir[0] != 0);

    float c[4];
    SIZED(lanewise_arguments, run);
    CALL((run.data[LANEWISE_SRC] = P(a), run.data[LANEWISE_WEIGHTS] = P(b),
          run.data[LANEWISE_DST] = P(c), lanewise_plan_run(P(plan), P(&run))));
    EXPECT(is_product(c));
    lanewise_arguments wrong = run;
    wrong.operand_count = 1;
    REFUSED("operands is null", lanewise_plan_run(plan, &wrong));
    wrong = run;
    wrong.data[LANEWISE_OPERANDS] = a;
    REFUSED("lists", lanewise_plan_run(plan, &wrong));
    wrong = run;
    wrong.data[LANEWISE_MAX_ROLES - 1] = a;
    FAILS(UNSUPPORTED, "role", lanewise_plan_run(plan, &wrong));

    lanewise_packed* packed;
    SIZED(lanewise_packed_info, packed_info);
    CALL(lanewise_plan_pack(P(plan), P(b), NULL, P(&packed)));
    CALL(lanewise_packed_get_info(P(packed), P(&packed_info)));
    const char* format;
    CALL(lanewise_weights_format_name(P(packed_info.format), P(&format)));
    OK(lanewise_weights_format_name(info.weights_format, &text));
    EXPECT(strcmp(text, format) == 0);
    const lanewise_plan_options options = {sizeof options,     info.target, info.strategy,
                                           packed_info.format, NULL,        0};
    OK(lanewise_plan_matmul(&matmul, NULL, &options, &forced));
    run.packed_weights = packed;
    REFUSED("beside plain", lanewise_plan_run(forced, &run));
    run.data[LANEWISE_WEIGHTS] = NULL;
    OK(lanewise_executor_serial((lanewise_executor**)&run.executor));
    CALL(lanewise_plan_workspace_bytes(P(forced), 1, packed, P(&run.workspace_bytes)));
    run.workspace = malloc(run.workspace_bytes);
    OK(lanewise_plan_run(forced, &run));
    EXPECT(is_product(c));
    lanewise_packed_destroy(packed);

    size_t bytes;
    CALL(lanewise_plan_packed_bytes(P(plan), P(&bytes)));
    void* memory = malloc(bytes);
    REFUSED("need", lanewise_plan_pack_into(plan, b, NULL, memory, bytes - 1));
    CALL(lanewise_plan_pack_into(P(plan), P(b), NULL, P(memory), bytes));
    CALL(lanewise_plan_packed_at(P(plan), P(memory), P(&packed)));
    run.packed_weights = packed;
    OK(lanewise_plan_run(forced, &run));
    EXPECT(is_product(c) && bytes == packed_info.bytes);
    free(memory);
    free(run.workspace);
    lanewise_executor_destroy((lanewise_executor*)run.executor);
    lanewise_packed_destroy(packed);
    lanewise_plan_destroy(forced);
    lanewise_plan_destroy(plan);
}

static int give_up(void* user, int workers, lanewise_job job, void* context) {
    (void)user, (void)workers, (void)job, (void)context;
    return 1;
}

static void test_machine(void) {
    SIZED(lanewise_machine_info, machine);
    SIZED(lanewise_target_info, target);
    CALL(lanewise_machine_get_info(P(&machine)));
    CALL(lanewise_machine_target(0, P(&target)));
    for (size_t i = 1; strcmp(target.name, machine.default_target) != 0; ++i) {
        OK(lanewise_machine_target(i, &target));
    }
    EXPECT(target.runnable && machine.cores > 0 && strchr(lanewise_version(), '.') != NULL);

    SIZED(lanewise_code_cache_info, cache);
    OK(lanewise_code_cache_set_capacity(123456));
    CALL(lanewise_code_cache_get_info(P(&cache)));
    EXPECT(cache.capacity == 123456 && cache.misses > 0);

    lanewise_executor* executor;
    int threads;
    SIZED(lanewise_peaks, peaks);
    CALL(lanewise_executor_serial(P(&executor)));
    CALL(lanewise_measure_peaks(executor, NULL, P(&peaks)));
    EXPECT(peaks.f32_flops > 0 && peaks.memory_bandwidth > 0);
    lanewise_executor_destroy(executor);
    CALL(lanewise_executor_openmp(0, P(&executor)));
    lanewise_executor_destroy(executor);
    REFUSED("-1", lanewise_executor_openmp(-1, &executor));
    REFUSED("threads is 0", lanewise_executor_callback(0, give_up, NULL, &executor));
    CALL(lanewise_executor_callback(3, P(give_up), NULL, P(&executor)));
    CALL(lanewise_executor_threads(executor, P(&threads)));
    EXPECT(threads == 3);
    FAILS(EXECUTOR_FAILED, "dispatch", lanewise_measure_peaks(executor, NULL, &peaks));
    lanewise_executor_destroy(executor);
}

static void test_microkernels(void) {
    int interleave;
    CALL(lanewise_brgemm_interleave(LANEWISE_U8, LANEWISE_S8, P(&interleave)));
    EXPECT(interleave == 4);

    const lanewise_pack pack = {.struct_size = sizeof pack, .k = 3, .n = 2, .panel_width = 16};
    lanewise_pack_kernel* packer;
    size_t bytes, panel_bytes;
    float panel[3 * 16], c[4];
    CALL(lanewise_pack_kernel_create(P(&pack), NULL, P(&packer)));
    CALL(lanewise_pack_kernel_bytes(P(packer), P(&bytes), P(&panel_bytes)));
    EXPECT(bytes == sizeof panel && panel_bytes == sizeof panel);
    CALL(lanewise_pack_kernel_run(P(packer), P(b), P(panel)));
    CALL(lanewise_pack_kernel_explain(P(packer), P(&text)));
    lanewise_pack_kernel_destroy(packer);

    // Each of three pairs is a column of A and a row of B.
    lanewise_brgemm brgemm = {
        .struct_size = sizeof brgemm, .m = 2, .n = 2, .k = 1, .lda = 3, .ldb = 16};
    const lanewise_brgemm_offsets offsets[] = {{8, 128}, {0, 0}, {4, 64}};
    const lanewise_brgemm_addresses addresses[] = {
        {a, panel}, {a + 1, panel + 16}, {a + 2, panel + 32}};
    lanewise_brgemm_kernel* kernel;
    for (; brgemm.batch <= LANEWISE_BATCH_ADDRESSES; ++brgemm.batch) {
        SIZED(lanewise_brgemm_arguments, run);
        SIZED(lanewise_kernel_info, info);
        brgemm.a_stride = brgemm.batch == LANEWISE_BATCH_STRIDE ? 4 : 0;
        brgemm.b_stride = 16 * brgemm.a_stride;
        if (brgemm.batch != LANEWISE_BATCH_ADDRESSES) run.a = a, run.b = panel;
        CALL(lanewise_brgemm_kernel_create(P(&brgemm), NULL, P(&kernel)));
        CALL((run.offsets = brgemm.batch == LANEWISE_BATCH_OFFSETS ? P(offsets) : NULL,
              run.addresses = brgemm.batch == LANEWISE_BATCH_ADDRESSES ? P(addresses) : NULL,
              run.c = P(c), lanewise_brgemm_kernel_run(P(kernel), 3, P(&run))));
        EXPECT(is_product(c));
        CALL(lanewise_brgemm_kernel_explain(P(kernel), P(&text)));
        CALL(lanewise_brgemm_kernel_get_info(P(kernel), P(&info)));
        EXPECT(text[0] != 0 && info.ir[0] != 0);
        lanewise_brgemm_kernel_destroy(kernel);
    }
    REFUSED("batch is 3", lanewise_brgemm_kernel_create(&brgemm, NULL, &kernel));
}

static void test_gpus(void) {
    SIZED(lanewise_device_info, listed);
    CALL(lanewise_machine_device(0, P(&listed)));
    for (size_t i = 1; listed.runtime != LANEWISE_RUNTIME_SIMULATOR; ++i)
        OK(lanewise_machine_device(i, &listed));
    lanewise_device* device;
    REFUSED("null", lanewise_device_from_opencl(NULL, NULL, &device));
    REFUSED("null", lanewise_device_from_cuda(NULL, &device));
    CALL(lanewise_device_open(P(listed.name), P(&device)));

    const lanewise_plan_options options = {.struct_size = sizeof options, .device = device};
    const lanewise_shuffle shuffle = {.struct_size = sizeof shuffle, .src = image};
    lanewise_plan* plan;
    FAILS(UNSUPPORTED, "GPUs", lanewise_plan_shuffle(&shuffle, NULL, &options, &plan));
    OK(lanewise_plan_matmul(&matmul, NULL, &options, &plan));
    SIZED(lanewise_plan_info, info);
    SIZED(lanewise_device_info, open);
    SIZED(lanewise_kernel_info, kernel);
    OK(lanewise_plan_get_info(plan, &info));
    CALL(lanewise_device_get_info(P(info.device), P(&open)));
    OK(lanewise_plan_kernel(plan, 0, &kernel));
    EXPECT(strcmp(open.name, listed.name) == 0 && kernel.source[0] != 0);
    size_t bytes;
    REFUSED("for a GPU", lanewise_plan_packed_bytes(plan, &bytes));

    lanewise_queue* queue;
    lanewise_buffer* buffer;
    lanewise_memory at_a;
    void* handle;
    EXPECT(lanewise_queue_from_handle(device, NULL, &queue) == LANEWISE_INVALID_ARGUMENT);
    REFUSED("device is null", lanewise_queue_from_handle(NULL, NULL, &queue));
    CALL(lanewise_queue_create(P(device), P(&queue)));
    CALL(lanewise_queue_handle(P(queue), P(&handle)));
    CALL(lanewise_buffer_create(P(device), 1024, P(&buffer)));
    lanewise_device_destroy(device);
    CALL(lanewise_buffer_memory(P(buffer), P(&at_a)));
    lanewise_memory at_b = at_a, at_c = at_a;
    at_b.offset = 256;
    at_c.offset = 1024 - sizeof product;
    CALL(lanewise_queue_write(P(queue), P(&at_a), P(a), sizeof a));
    OK(lanewise_queue_write(queue, &at_b, b, sizeof b));
    lanewise_gpu_arguments run = {
        .struct_size = sizeof run,
        .data = {[LANEWISE_SRC] = at_a, [LANEWISE_WEIGHTS] = at_b, [LANEWISE_DST] = at_c}};
    CALL(lanewise_plan_enqueue(P(plan), P(queue), P(&run)));
    CALL(lanewise_queue_copy(P(queue), P(&at_a), P(&at_c), sizeof product));
    CALL(lanewise_queue_finish(P(queue)));
    float c[4];
    CALL(lanewise_queue_read(P(queue), P(c), P(&at_a), sizeof c));
    EXPECT(is_product(c));
    run.data[LANEWISE_DST].offset += 4;
    REFUSED("dst", lanewise_plan_enqueue(plan, queue, &run));
    lanewise_buffer_destroy(buffer);
    lanewise_queue_destroy(queue);
    lanewise_plan_destroy(plan);
}

int main(void) {
    EXPECT(lanewise_last_error()[0] == 0);
    OK(lanewise_tensor_dense(LANEWISE_F32, 2, LIST(2, 3), &a_tensor));
    OK(lanewise_tensor_dense(LANEWISE_F32, 2, LIST(3, 2), &b_tensor));
    OK(lanewise_tensor_dense(LANEWISE_F32, 4, LIST(2, 2, 4, 4), &image));
    matmul.src = a_tensor;
    matmul.weights = b_tensor;
    test_tensors();
    test_epilogues();
    test_operators();
    test_growth();
    test_plans();
    test_machine();
    test_microkernels();
    test_gpus();
    lanewise_tensor_destroy(a_tensor);
    lanewise_tensor_destroy(b_tensor);
    lanewise_tensor_destroy(image);
    return 0;
}
