// A 3x3 convolution with bias and ReLU, in C: describe it, plan it, pack its weights, run it.

#include <lanewise/lanewise.h>
#include <stdio.h>
#include <stdlib.h>

static void check(lanewise_status status) {
    if (status == LANEWISE_OK) return;
    fprintf(stderr, "%s\n", lanewise_last_error());
    exit(EXIT_FAILURE);
}

static float* filled(const lanewise_tensor* tensor, float value) {
    lanewise_tensor_info info = {.struct_size = sizeof info};
    check(lanewise_tensor_get_info(tensor, &info));
    float* data = malloc(info.bytes);
    if (data == NULL) exit(EXIT_FAILURE);
    for (int64_t i = 0; i < info.elements; ++i) data[i] = value;
    return data;
}

int main(void) {
    lanewise_tensor *src, *weights, *bias;
    check(lanewise_tensor_channels_last(LANEWISE_F32, 4, (int64_t[]){1, 64, 56, 56}, &src));
    check(lanewise_tensor_dense(LANEWISE_F32, 4, (int64_t[]){128, 64, 3, 3}, &weights));
    check(lanewise_tensor_dense(LANEWISE_F32, 1, (int64_t[]){128}, &bias));

    lanewise_epilogue* epilogue;
    check(lanewise_epilogue_create(&epilogue));
    check(lanewise_epilogue_append(epilogue, LANEWISE_STEP_BIAS, 0, NULL, NULL));
    check(lanewise_epilogue_append(epilogue, LANEWISE_STEP_RELU, 0, NULL, NULL));

    const lanewise_convolution convolution = {
        .struct_size = sizeof convolution,
        .src = src,
        .weights = weights,
        .padding = LANEWISE_DIMS(1, 1),
        .epilogue = epilogue,
        .constant_weights = 1,
    };
    lanewise_plan* plan;
    check(lanewise_plan_convolution(&convolution, NULL, NULL, &plan));

    const lanewise_tensor* dst;
    check(lanewise_plan_tensor(plan, LANEWISE_DST, 0, &dst));
    float *x = filled(src, 1), *w = filled(weights, 0.5f), *b = filled(bias, 2),
          *y = filled(dst, 0);

    lanewise_packed* packed;  // Optional: plain weights work too.
    check(lanewise_plan_pack(plan, w, NULL, &packed));
    const lanewise_arguments arguments = {
        .struct_size = sizeof arguments,
        .data = {[LANEWISE_SRC] = x, [LANEWISE_DST] = y},
        .operands = (const void*[]){b},
        .operand_count = 1,
        .packed_weights = packed,
    };
    check(lanewise_plan_run(plan, &arguments));

    // A corner's window holds 2 x 2 pixels of 64 channels: 256 * 0.5 + 2 = 130.
    printf("corner: %g\n", y[0]);

    free(x), free(w), free(b), free(y);
    lanewise_packed_destroy(packed);
    lanewise_plan_destroy(plan);
    lanewise_epilogue_destroy(epilogue);
    lanewise_tensor_destroy(bias);
    lanewise_tensor_destroy(weights);
    lanewise_tensor_destroy(src);
    return 0;
}
