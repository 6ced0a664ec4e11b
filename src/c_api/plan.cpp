#include "c_api/boundary.hpp"

// Running and inspecting plans, packed weights, and the microkernels.

using namespace lanewise;
using namespace lanewise::c_api;

struct lanewise_packed {
    Packed value;
    lanewise_weights_format format{value.format()};
};

struct lanewise_brgemm_kernel {
    microkernel::BrgemmKernel value;
    Lazy<std::string> text{};
    Lazy<KernelListing> listing{};
};

struct lanewise_pack_kernel {
    microkernel::PackKernel value;
    Lazy<std::string> text{};
};

namespace {

const Plan& cpu_plan(const lanewise_plan* plan) {
    if (required(plan, "plan").value.gpu) refuse("plan", "is for a GPU, but must be for the CPU");
    return plan->value.cpu;
}

const std::vector<Parameter>& parameters_of(const lanewise_plan* plan) {
    const auto& [cpu, gpu] = required(plan, "plan").value;
    return gpu ? gpu.parameters() : cpu.parameters();
}

lanewise_plan::Summary summarize(const lanewise_plan* plan) {
    const std::vector<Parameter>& parameters = parameters_of(plan);
    lanewise_plan::Summary summary{.tensors = std::vector<lanewise_tensor>(parameters.size())};
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        summary.tensors[i].value = parameters[i].tensor;
    }
    if (const auto& [cpu, gpu] = plan->value; gpu) {
        summary.target = gpu.device().info().table;
        summary.strategy = gpu.strategy();
        summary.device.value = gpu.device();
    } else {
        summary.target = cpu.target();
        summary.strategy = cpu.strategy();
        summary.format.value = cpu.weights_format();
        summary.candidates = cpu.candidates();
    }
    return summary;
}

const lanewise_plan::Summary& summary_of(const lanewise_plan* plan) {
    return required(plan, "plan").summary.get([&] { return summarize(plan); });
}

Role role_of(lanewise_role role) {
    return enumerator<Role::operands, LANEWISE_OPERANDS>(role, "role");
}

lanewise_kernel_info describe(const KernelListing& listing) {
    const auto& [name, ir, code] = listing;
    return {0, name.c_str(), ir.c_str(), code.data(), code.size(), "", ""};
}

DataType type_or_f32(lanewise_type type, const char* name) {
    return optional_type(type, name).value_or(f32);
}

template <class Kernel>
lanewise_status explain_kernel(const Kernel* kernel, const char** text) {
    return answer(text, "text", [&] {
        return required(kernel, "kernel").text.get([&] { return kernel->value.explain(); }).c_str();
    });
}

}  // namespace

namespace lanewise::c_api {

Role single_role(lanewise_role role) {
    if (role > LANEWISE_OPERANDS)
        fail(LANEWISE_UNSUPPORTED, "data", "has a role that this version lacks");
    if (role == LANEWISE_SOURCES || role == LANEWISE_OPERANDS) {
        refuse("data", "has sources or operands, which are lists of their own");
    }
    return static_cast<Role>(role);
}

}  // namespace lanewise::c_api

void lanewise_plan_destroy(lanewise_plan* plan) { delete plan; }

lanewise_status lanewise_role_name(lanewise_role role, const char** name) {
    return answer(name, "name", [&] { return &name_of(role_of(role)).front(); });
}

lanewise_status lanewise_plan_run(const lanewise_plan* plan, const lanewise_arguments* arguments) {
    return guard([&] {
        const Plan& runnable = cpu_plan(plan);
        const lanewise_arguments given = read(arguments, "arguments");
        Arguments run{
            .sources = list(given.sources, given.source_count, "sources"),
            .operands = list(given.operands, given.operand_count, "operands"),
            .executor = executor_of(given.executor),
            .workspace = list(static_cast<std::byte*>(given.workspace), given.workspace_bytes,
                              "workspace", PTRDIFF_MAX),
        };
        for (lanewise_role role = 0; role < LANEWISE_MAX_ROLES; ++role) {
            if (const void* data = given.data[role])
                run.set(single_role(role), const_cast<void*>(data));
        }
        if (given.packed_weights != nullptr) {
            if (run.weights.plain() != nullptr)
                refuse("packed_weights", "is given beside plain weights");
            run.weights = given.packed_weights->value;
        }
        runnable.run(run);
    });
}

lanewise_status lanewise_plan_workspace_bytes(const lanewise_plan* plan, int threads,
                                              const lanewise_packed* weights, size_t* bytes) {
    return answer(bytes, "bytes", [&] {
        if (weights != nullptr) return cpu_plan(plan).workspace_size(threads, weights->value);
        const auto& [cpu, gpu] = required(plan, "plan").value;
        return gpu ? gpu.workspace_size() : cpu.workspace_size(threads);
    });
}

lanewise_status lanewise_plan_get_info(const lanewise_plan* plan, lanewise_plan_info* info) {
    return fill(info, "info", [&] {
        const lanewise_plan::Summary& summary = summary_of(plan);
        return lanewise_plan_info{
            .struct_size = 0,
            .dst = &summary.tensors.front(),
            .target = summary.target.c_str(),
            .strategy = summary.strategy.c_str(),
            .device = summary.device.value ? &summary.device : nullptr,
            .weights_format = summary.format.value ? &summary.format : nullptr};
    });
}

lanewise_status lanewise_plan_parameter(const lanewise_plan* plan, size_t index,
                                        lanewise_parameter_info* info) {
    return fill(info, "info", [&] {
        const Parameter& parameter = entry(parameters_of(plan), index);
        return lanewise_parameter_info{.struct_size = 0,
                                       .role = static_cast<lanewise_role>(parameter.role),
                                       .written = parameter.written,
                                       .number = static_cast<std::size_t>(parameter.number),
                                       .tensor = &summary_of(plan).tensors[index]};
    });
}

lanewise_status lanewise_plan_tensor(const lanewise_plan* plan, lanewise_role role, size_t number,
                                     const lanewise_tensor** tensor) {
    return answer(tensor, "tensor", [&] {
        const Role wanted = role_of(role);
        const std::vector<Parameter>& parameters = parameters_of(plan);
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            if (parameters[i].role == wanted && std::cmp_equal(parameters[i].number, number)) {
                return &summary_of(plan).tensors[i];
            }
        }
        fail(LANEWISE_NOT_FOUND, "plan", "has no tensor of that role and number");
    });
}

lanewise_status lanewise_plan_explain(const lanewise_plan* plan, const char** text) {
    return answer(text, "text", [&] {
        const lanewise_plan::Either& either = required(plan, "plan").value;
        const auto explain = [&] {
            return either.gpu ? either.gpu.explain() : either.cpu.explain();
        };
        return plan->text.get(explain).c_str();
    });
}

lanewise_status lanewise_plan_candidate(const lanewise_plan* plan, size_t index,
                                        lanewise_candidate_info* info) {
    return fill(info, "info", [&] {
        const auto& [strategy, refusal, cycles] = entry(summary_of(plan).candidates, index);
        return lanewise_candidate_info{0, strategy.c_str(), refusal.c_str(), cycles};
    });
}

lanewise_status lanewise_plan_kernel(const lanewise_plan* plan, size_t index,
                                     lanewise_kernel_info* info) {
    return fill(info, "info", [&] {
        const lanewise_plan::Either& either = required(plan, "plan").value;
        if (either.cpu) {
            return describe(
                entry(plan->cpu_kernels.get([&] { return either.cpu.kernels(); }), index));
        }
        const auto& [name, ir, source, options] =
            entry(plan->gpu_kernels.get([&] { return either.gpu.kernels(); }), index);
        return lanewise_kernel_info{0, name.c_str(),   ir.c_str(),     nullptr,
                                    0, source.c_str(), options.c_str()};
    });
}

lanewise_status lanewise_plan_pack(const lanewise_plan* plan, const void* weights,
                                   const lanewise_executor* executor, lanewise_packed** packed) {
    return create(packed, "packed",
                  [&] { return cpu_plan(plan).pack(weights, executor_of(executor)); });
}

lanewise_status lanewise_plan_packed_bytes(const lanewise_plan* plan, size_t* bytes) {
    return answer(bytes, "bytes", [&] { return cpu_plan(plan).packed_size(); });
}

lanewise_status lanewise_plan_pack_into(const lanewise_plan* plan, const void* weights,
                                        const lanewise_executor* executor, void* memory,
                                        size_t bytes) {
    return guard([&] {
        cpu_plan(plan).pack_into(
            weights, list(static_cast<std::byte*>(memory), bytes, "memory", PTRDIFF_MAX),
            executor_of(executor));
    });
}

lanewise_status lanewise_plan_packed_at(const lanewise_plan* plan, const void* memory,
                                        lanewise_packed** packed) {
    return create(packed, "packed", [&] { return cpu_plan(plan).packed_at(memory); });
}

lanewise_status lanewise_packed_get_info(const lanewise_packed* packed,
                                         lanewise_packed_info* info) {
    return fill(info, "info", [&] {
        const auto& [value, format] = required(packed, "packed");
        return lanewise_packed_info{0, &format, value.bytes()};
    });
}

void lanewise_packed_destroy(lanewise_packed* packed) { delete packed; }

lanewise_status lanewise_weights_format_name(const lanewise_weights_format* format,
                                             const char** name) {
    return answer(name, "name",
                  [&] { return required(format, "format").value.to_string().c_str(); });
}

lanewise_status lanewise_brgemm_interleave(lanewise_type a, lanewise_type b, int* interleave) {
    return answer(interleave, "interleave", [&] {
        return microkernel::interleave(type_or_f32(a, "a"), type_or_f32(b, "b"));
    });
}

lanewise_status lanewise_brgemm_kernel_create(const lanewise_brgemm* brgemm,
                                              const lanewise_plan_options* options,
                                              lanewise_brgemm_kernel** kernel) {
    using Batch = microkernel::Brgemm::Batch;
    return create(kernel, "kernel", [&] {
        const lanewise_brgemm given = read(brgemm, "brgemm");
        const microkernel::Brgemm product{
            .m = given.m,
            .n = given.n,
            .k = given.k,
            .a_type = type_or_f32(given.a_type, "a_type"),
            .b_type = type_or_f32(given.b_type, "b_type"),
            .lda = given.lda,
            .ldb = given.ldb,
            .ldc = given.ldc,
            .accumulate = given.accumulate != 0,
            .batch = enumerator<Batch::addresses, LANEWISE_BATCH_ADDRESSES>(given.batch, "batch"),
            .a_stride = given.a_stride,
            .b_stride = given.b_stride,
            .epilogue = epilogue_of(given.epilogue),
            .dst = optional_tensor(given.dst),
        };
        return microkernel::BrgemmKernel(product, cpu_options(options));
    });
}

lanewise_status lanewise_brgemm_kernel_run(const lanewise_brgemm_kernel* kernel, int64_t count,
                                           const lanewise_brgemm_arguments* arguments) {
    using Offsets = microkernel::BrgemmKernel::Offsets;
    using Addresses = microkernel::BrgemmKernel::Addresses;
    static_assert(sizeof(Offsets) == sizeof(lanewise_brgemm_offsets));
    static_assert(sizeof(Addresses) == sizeof(lanewise_brgemm_addresses));
    return guard([&] {
        const lanewise_brgemm_arguments given = read(arguments, "arguments");
        required(kernel, "kernel")
            .value({
                .a = given.a,
                .b = given.b,
                .c = given.c,
                .count = count,
                .offsets = reinterpret_cast<const Offsets*>(given.offsets),
                .addresses = reinterpret_cast<const Addresses*>(given.addresses),
                .dst = given.dst,
                .operands = list(given.operands, given.operand_count, "operands"),
            });
    });
}

lanewise_status lanewise_brgemm_kernel_explain(const lanewise_brgemm_kernel* kernel,
                                               const char** text) {
    return explain_kernel(kernel, text);
}

lanewise_status lanewise_brgemm_kernel_get_info(const lanewise_brgemm_kernel* kernel,
                                                lanewise_kernel_info* info) {
    return fill(info, "info", [&] {
        return describe(
            required(kernel, "kernel").listing.get([&] { return kernel->value.listing(); }));
    });
}

void lanewise_brgemm_kernel_destroy(lanewise_brgemm_kernel* kernel) { delete kernel; }

lanewise_status lanewise_pack_kernel_create(const lanewise_pack* pack,
                                            const lanewise_plan_options* options,
                                            lanewise_pack_kernel** kernel) {
    return create(kernel, "kernel", [&] {
        const lanewise_pack given = read(pack, "pack");
        microkernel::Pack copy{
            .k = given.k,
            .n = given.n,
            .src_type = type_or_f32(given.src_type, "src_type"),
            .dst_type = type_or_f32(given.dst_type, "dst_type"),
            .transposed = given.transposed != 0,
            .ld = given.ld,
            .a_type = optional_type(given.a_type, "a_type"),
        };
        if (given.panel_width != 0) copy.panel_width = given.panel_width;
        return microkernel::PackKernel(copy, cpu_options(options));
    });
}

lanewise_status lanewise_pack_kernel_bytes(const lanewise_pack_kernel* kernel, size_t* bytes,
                                           size_t* panel_bytes) {
    return answer(bytes, "bytes", [&] {
        required(panel_bytes, "panel_bytes") = required(kernel, "kernel").value.panel_bytes();
        return kernel->value.bytes();
    });
}

lanewise_status lanewise_pack_kernel_run(const lanewise_pack_kernel* kernel, const void* src,
                                         void* dst) {
    return guard([&] { required(kernel, "kernel").value(src, dst); });
}

lanewise_status lanewise_pack_kernel_explain(const lanewise_pack_kernel* kernel,
                                             const char** text) {
    return explain_kernel(kernel, text);
}

void lanewise_pack_kernel_destroy(lanewise_pack_kernel* kernel) { delete kernel; }
