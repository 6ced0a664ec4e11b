#pragma once

#include "lanewise/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/// An operator with its strategy chosen and its kernels generated, for the CPU or for a GPU. It is
/// immutable. The functions of operators.h make one.
typedef struct lanewise_plan lanewise_plan;

/// Weights in the arrangement that a plan's kernels read. They are immutable, and may outlive the
/// plan. The arrangement depends on the version and the CPU, and is no file format.
typedef struct lanewise_packed lanewise_packed;

/// Names such an arrangement, with the weights' shape and type. A plan or packed weights lend it.
typedef struct lanewise_weights_format lanewise_weights_format;

/// See gpu.h.
typedef struct lanewise_device lanewise_device;

/// Choices that planning otherwise makes by itself. Each pointer may be null, and so may the whole.
typedef struct lanewise_plan_options {
    size_t struct_size;

    /// The instruction set. A plan for one that this CPU lacks can be explained, but not run.
    const char* target;

    /// Forces one of the plan's candidates. The names may change between versions.
    const char* strategy;

    /// Makes the plan read weights that another has packed. It is an error if no strategy can.
    const lanewise_weights_format* weights_format;

    /// Plans for this GPU. The options above must then be null.
    const lanewise_device* device;

    /// For a GPU: the bytes, a power of two, to which the memory of most runs will be aligned. By
    /// default that of a fresh allocation.
    size_t alignment;
} lanewise_plan_options;

/// No run on the CPU may be using it.
LANEWISE_API void lanewise_plan_destroy(lanewise_plan* plan);

/// What a tensor is to a run.
typedef int32_t lanewise_role;
enum {
    LANEWISE_SRC = 0,
    LANEWISE_SOURCES = 1,  ///< A list.
    LANEWISE_OTHER = 2,
    LANEWISE_QUERY = 3,
    LANEWISE_KEY = 4,
    LANEWISE_VALUE = 5,
    LANEWISE_MASK = 6,
    LANEWISE_WEIGHTS = 7,
    LANEWISE_BIAS = 8,  ///< Of a normalisation. That of an epilogue is among the operands.
    LANEWISE_DST = 9,
    LANEWISE_FORWARD_DST = 10,
    LANEWISE_DST_GRADIENT = 11,
    LANEWISE_SRC_GRADIENT = 12,
    LANEWISE_WEIGHTS_GRADIENT = 13,
    LANEWISE_BIAS_GRADIENT = 14,
    LANEWISE_MEAN = 15,
    LANEWISE_VARIANCE = 16,
    LANEWISE_INDICES = 17,
    LANEWISE_SRC_SCALES = 18,
    LANEWISE_SRC_ZERO_POINTS = 19,
    LANEWISE_WEIGHTS_SCALES = 20,
    LANEWISE_WEIGHTS_ZERO_POINTS = 21,
    LANEWISE_DST_SCALES = 22,
    LANEWISE_DST_ZERO_POINTS = 23,
    LANEWISE_OPERANDS = 24,  ///< A list.
};

/// There will never be more.
#define LANEWISE_MAX_ROLES 48

/// Such as "dst_gradient". It lasts for ever.
LANEWISE_API lanewise_status lanewise_role_name(lanewise_role role, const char** name);

/// The memory and the threads of one run. arguments.hpp has the rules for the pointers.
typedef struct lanewise_arguments {
    size_t struct_size;

    /// By role, for all but the lists, such as `.data[LANEWISE_SRC] = x`. A run writes through
    /// those of its results.
    const void* data[LANEWISE_MAX_ROLES];

    const void* const* sources;
    size_t source_count;
    const void* const* operands;  ///< Of the epilogue, in the order of its steps.
    size_t operand_count;

    /// In place of data[LANEWISE_WEIGHTS], or null.
    const lanewise_packed* packed_weights;

    const lanewise_executor* executor;

    /// Scratch memory of any alignment. With it a run allocates nothing. If it is null, the run
    /// reuses a buffer that belongs to the calling thread.
    void* workspace;
    size_t workspace_bytes;
} lanewise_arguments;

/// Computes the results on the CPU. Wrong arguments are reported before anything is written.
LANEWISE_API lanewise_status lanewise_plan_run(const lanewise_plan* plan,
                                               const lanewise_arguments* arguments);

/// The workspace that suffices for any run on at most `threads` threads, or if `weights` is not
/// null for runs on those. A GPU's plan needs the same for any number of threads.
LANEWISE_API lanewise_status lanewise_plan_workspace_bytes(const lanewise_plan* plan, int threads,
                                                           const lanewise_packed* weights,
                                                           size_t* bytes);

/// What planning has chosen. All that it points to is lent by the plan.
typedef struct lanewise_plan_info {
    size_t struct_size;
    const lanewise_tensor* dst;  ///< The result, with its inferred shape, type and layout.
    const char* target;          ///< For a GPU, the name of its table.
    const char* strategy;
    const lanewise_device* device;                  ///< Null for the CPU.
    const lanewise_weights_format* weights_format;  ///< Null if it has none.
} lanewise_plan_info;

LANEWISE_API lanewise_status lanewise_plan_get_info(const lanewise_plan* plan,
                                                    lanewise_plan_info* info);

/// A tensor that a plan's runs take.
typedef struct lanewise_parameter_info {
    size_t struct_size;
    lanewise_role role;
    lanewise_bool written;
    size_t number;  ///< Its place among the sources or the operands.
    const lanewise_tensor* tensor;
} lanewise_parameter_info;

/// Lists every tensor of a run, the result first.
LANEWISE_API lanewise_status lanewise_plan_parameter(const lanewise_plan* plan, size_t index,
                                                     lanewise_parameter_info* info);

/// Finds one of them, or returns LANEWISE_NOT_FOUND. `number` is 0 unless the role is a list.
LANEWISE_API lanewise_status lanewise_plan_tensor(const lanewise_plan* plan, lanewise_role role,
                                                  size_t number, const lanewise_tensor** tensor);

/// For people to read: the problem, the strategy with its tiles, and why the others lost.
LANEWISE_API lanewise_status lanewise_plan_explain(const lanewise_plan* plan, const char** text);

/// What one of an operator's strategies answered when the plan was made.
typedef struct lanewise_candidate_info {
    size_t struct_size;
    const char* strategy;
    const char* refusal;  ///< Why it declined; empty if it could have taken the problem.
    double cycles;        ///< Its cost model's estimate for one thread.
} lanewise_candidate_info;

/// Lists them, the chosen one included. A GPU's plan has none.
LANEWISE_API lanewise_status lanewise_plan_candidate(const lanewise_plan* plan, size_t index,
                                                     lanewise_candidate_info* info);

/// A generated kernel, for inspection. What it does not have is empty.
typedef struct lanewise_kernel_info {
    size_t struct_size;
    const char* name;
    const char* ir;
    const uint8_t* code;  ///< A CPU's instructions.
    size_t code_bytes;
    const char* source;   ///< A GPU's OpenCL C or CUDA.
    const char* options;  ///< For its compiler.
} lanewise_kernel_info;

/// Lists all that its runs and its packing may call. The first call is slow.
LANEWISE_API lanewise_status lanewise_plan_kernel(const lanewise_plan* plan, size_t index,
                                                  lanewise_kernel_info* info);

/// Copies plain weights into the arrangement that the kernels read, so that runs need not. Only
/// the CPU's plans pack.
LANEWISE_API lanewise_status lanewise_plan_pack(const lanewise_plan* plan, const void* weights,
                                                const lanewise_executor* executor,
                                                lanewise_packed** packed);

/// The size of the packed weights.
LANEWISE_API lanewise_status lanewise_plan_packed_bytes(const lanewise_plan* plan, size_t* bytes);

/// Packs into the caller's memory, which has that many bytes or more and is aligned to 4 bytes; 64
/// are faster. The bytes may be copied elsewhere within the process.
LANEWISE_API lanewise_status lanewise_plan_pack_into(const lanewise_plan* plan, const void* weights,
                                                     const lanewise_executor* executor,
                                                     void* memory, size_t bytes);

/// Weights that lanewise_plan_pack_into has written for this plan's format. It keeps the pointer,
/// and does not own the memory.
LANEWISE_API lanewise_status lanewise_plan_packed_at(const lanewise_plan* plan, const void* memory,
                                                     lanewise_packed** packed);

/// The format and the size of packed weights, which lend the former.
typedef struct lanewise_packed_info {
    size_t struct_size;
    const lanewise_weights_format* format;
    size_t bytes;
} lanewise_packed_info;

LANEWISE_API lanewise_status lanewise_packed_get_info(const lanewise_packed* packed,
                                                      lanewise_packed_info* info);

LANEWISE_API void lanewise_packed_destroy(lanewise_packed* packed);

/// Plans whose formats have equal names can run on the same packed weights. The text may change
/// between versions.
LANEWISE_API lanewise_status lanewise_weights_format_name(const lanewise_weights_format* format,
                                                          const char** name);

#ifdef __cplusplus
}
#endif
