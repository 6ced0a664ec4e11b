#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

#include "c_api/boundary.hpp"

// Errors, structs that can grow, executors and the machine; tensors and epilogues.

using namespace lanewise;
using namespace lanewise::c_api;

struct lanewise_executor {
    std::unique_ptr<Executor> value;
};

struct lanewise_epilogue {
    Epilogue value;
};

namespace {

// Of a fixed size, so that recording a failure cannot fail.
thread_local char last_error[1024];

constexpr std::size_t max_struct_size = 16384;

lanewise_status record(lanewise_status status, const char* message) {
    std::snprintf(last_error, sizeof last_error, "%s", message);
    return status;
}

lanewise_status status_of(Error::Kind kind) {
    switch (kind) {
        case Error::Kind::invalid_argument: return LANEWISE_INVALID_ARGUMENT;
        case Error::Kind::unsupported: return LANEWISE_UNSUPPORTED;
        case Error::Kind::out_of_memory: return LANEWISE_OUT_OF_MEMORY;
        case Error::Kind::internal: break;
    }
    return LANEWISE_INTERNAL_ERROR;
}

class CallbackExecutor final : public Executor {
public:
    CallbackExecutor(int threads, lanewise_dispatch dispatch, void* user)
        : threads_(threads), dispatch_(dispatch), user_(user) {}

    [[nodiscard]] int threads() const override { return threads_; }

    void run(int workers, Job job) override {
        if (dispatch_(user_, workers, job.function, job.context) != 0) {
            fail(LANEWISE_EXECUTOR_FAILED, "dispatch", "did not return 0");
        }
    }

private:
    int threads_;
    lanewise_dispatch dispatch_;
    void* user_;
};

// It is never destroyed, so that its strings outlast the process's other destructors.
const Machine& first_machine() {
    static const Machine* const found = new Machine(machine());
    return *found;
}

// A step with its default parameters, and how many of them a caller must and may give.
struct StepForm {
    Step step;
    int required = 0;
    int parameters = 0;
};

StepForm form_of(Step::Kind kind, const lanewise_tensor* operand) {
    using enum Step::Kind;
    if (kind == bias) {
        if (operand == nullptr) return {lanewise::bias()};
        if (operand->value.rank() != 0)
            refuse("operand", "of a bias must be a scalar, for its type");
        return {lanewise::bias(operand->value.type)};
    }
    const Step plain{.kind = kind};
    if (plain.takes_pointer()) return {{.kind = kind, .operand = tensor_of(operand, "operand")}};
    if (operand != nullptr) refuse("operand", "is given, but the step takes none");
    switch (kind) {
        case leaky_relu: return {lanewise::leaky_relu(), 0, 1};
        case clip: return {plain, 2, 2};
        case linear: return {lanewise::linear(1), 1, 2};
        case elu: return {lanewise::elu(), 0, 1};
        case hard_sigmoid: return {lanewise::hard_sigmoid(), 0, 2};
        case softplus: return {lanewise::softplus(), 0, 1};
        case pow: return {plain, 1, 1};
        case add_dst: return {lanewise::add_dst(), 0, 2};
        default: return {plain};
    }
}

// Makes a tensor whose layout `arrange` gives for its shape.
template <class Arrange>
lanewise_status create_tensor(lanewise_type type, std::size_t rank, const std::int64_t* shape,
                              lanewise_tensor** tensor, const Arrange& arrange) {
    return create(tensor, "tensor", [&] {
        return Tensor{type_of(type, "type"), arrange(dims_of(shape, rank, "shape"))};
    });
}

}  // namespace

namespace lanewise::c_api {

void fail(lanewise_status status, const char* name, const char* rule) {
    throw Failure{status, std::string(name).append(" ").append(rule)};
}

void refuse(const char* name, const char* rule) { fail(LANEWISE_INVALID_ARGUMENT, name, rule); }

lanewise_status record_exception() noexcept {
    try {
        throw;
    } catch (const Failure& failure) {
        return record(failure.status, failure.message.c_str());
    } catch (const Error& error) {
        return record(status_of(error.kind()), error.what());
    } catch (const std::bad_alloc&) {
        return record(LANEWISE_OUT_OF_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        return record(LANEWISE_INTERNAL_ERROR, error.what());
    } catch (...) {
        return record(LANEWISE_INTERNAL_ERROR, "an unknown exception");
    }
}

void check_struct(const void* given, const char* name, std::size_t least) {
    const std::size_t size = required(static_cast<const std::size_t*>(given), name);
    if (size >= least && size % sizeof size == 0 && size <= max_struct_size) return;
    char rule[96];
    std::snprintf(rule, sizeof rule, "has a struct_size of %zu, which is not its sizeof", size);
    refuse(name, rule);
}

void read_struct(const void* given, const char* name, void* known, std::size_t size) {
    const std::span bytes(static_cast<const char*>(given), *static_cast<const std::size_t*>(given));
    const std::size_t shared = std::min(size, bytes.size());
    for (const char unknown : bytes.subspan(shared)) {
        if (unknown != 0) fail(LANEWISE_UNSUPPORTED, name, "sets a field that this version lacks");
    }
    std::memcpy(known, given, shared);
    std::memset(static_cast<char*>(known) + shared, 0, size - shared);
}

void write_struct(void* given, const void* known, std::size_t size) {
    const std::size_t room = *static_cast<const std::size_t*>(given);
    std::memset(given, 0, room);
    std::memcpy(given, known, std::min(size, room));
    *static_cast<std::size_t*>(given) = room;
}

void check_list(const void* values, std::size_t count, const char* name, std::size_t limit) {
    if (count > limit) {
        char rule[96];
        std::snprintf(rule, sizeof rule, "has %zu entries, but may have at most %zu", count, limit);
        refuse(name, rule);
    }
    if (values == nullptr && count != 0) refuse(name, "is null, but its count is not 0");
}

void check_range(std::int32_t value, std::int32_t first, std::int32_t last, const char* name) {
    if (value >= first && value <= last) return;
    char rule[96];
    std::snprintf(rule, sizeof rule, "is %d, but must be from %d to %d", value, first, last);
    refuse(name, rule);
}

DataType type_of(lanewise_type type, const char* name) {
    static_assert(static_cast<int>(DataType::s64) == LANEWISE_S64 - LANEWISE_F32);
    check_range(type, LANEWISE_F32, LANEWISE_S64, name);
    return static_cast<DataType>(type - LANEWISE_F32);
}

std::optional<DataType> optional_type(lanewise_type type, const char* name) {
    if (type == LANEWISE_TYPE_DEFAULT) return std::nullopt;
    return type_of(type, name);
}

Dims dims_of(const std::int64_t* values, std::size_t count, const char* name) {
    static_assert(max_rank == LANEWISE_MAX_RANK);
    const auto given = list(values, count, name, max_rank);
    return {given.begin(), given.end()};
}

const Tensor& tensor_of(const lanewise_tensor* tensor, const char* name) {
    return required(tensor, name).value;
}

std::optional<Tensor> optional_tensor(const lanewise_tensor* tensor) {
    if (tensor == nullptr) return std::nullopt;
    return tensor->value;
}

Epilogue epilogue_of(const lanewise_epilogue* epilogue) {
    return epilogue != nullptr ? epilogue->value : Epilogue();
}

Executor* executor_of(const lanewise_executor* executor) {
    return executor != nullptr ? executor->value.get() : nullptr;
}

}  // namespace lanewise::c_api

const char* lanewise_last_error() { return last_error; }

// This view, like those of name_of, is of a literal, and so ends in a zero.
const char* lanewise_version() { return &version().front(); }

lanewise_status lanewise_executor_serial(lanewise_executor** executor) {
    return create(executor, "executor", [] { return std::make_unique<SerialExecutor>(); });
}

lanewise_status lanewise_executor_openmp(int threads, lanewise_executor** executor) {
    return create(executor, "executor", [&] {
        return std::make_unique<OpenMpExecutor>(threads == 0 ? OpenMpExecutor()
                                                             : OpenMpExecutor(threads));
    });
}

lanewise_status lanewise_executor_callback(int threads, lanewise_dispatch dispatch, void* user,
                                           lanewise_executor** executor) {
    return create(executor, "executor", [&] {
        check_range(threads, 1, INT32_MAX, "threads");
        return std::make_unique<CallbackExecutor>(threads, required(dispatch, "dispatch"), user);
    });
}

lanewise_status lanewise_executor_threads(const lanewise_executor* executor, int* threads) {
    return answer(threads, "threads", [&] {
        return executor != nullptr ? executor->value->threads() : OpenMpExecutor().threads();
    });
}

void lanewise_executor_destroy(lanewise_executor* executor) { delete executor; }

lanewise_status lanewise_machine_get_info(lanewise_machine_info* info) {
    return fill(info, "info", [] {
        const Machine& found = first_machine();
        return lanewise_machine_info{.struct_size = 0,
                                     .cpu = found.cpu.c_str(),
                                     .default_target = found.default_target.c_str(),
                                     .cores = static_cast<std::size_t>(found.cores),
                                     .l1_bytes = found.l1_bytes,
                                     .l2_bytes = found.l2_bytes,
                                     .l3_bytes = found.l3_bytes};
    });
}

lanewise_status lanewise_machine_target(size_t index, lanewise_target_info* info) {
    return fill(info, "info", [&] {
        const TargetInfo& target = entry(first_machine().targets, index);
        return lanewise_target_info{0, target.name.c_str(), target.architecture.c_str(),
                                    target.vector_bits, target.runnable};
    });
}

lanewise_status lanewise_measure_peaks(const lanewise_executor* executor, const char* target,
                                       lanewise_peaks* peaks) {
    return fill(peaks, "peaks", [&] {
        const auto [flops, l1, l2, l3, memory] =
            measure_peaks(executor_of(executor), target != nullptr ? target : "");
        return lanewise_peaks{0, flops, l1, l2, l3, memory};
    });
}

lanewise_status lanewise_code_cache_get_info(lanewise_code_cache_info* info) {
    return fill(info, "info", [] {
        const auto [capacity, bytes, kernels, hits, misses] = code_cache_statistics();
        return lanewise_code_cache_info{0, capacity, bytes, kernels, hits, misses};
    });
}

lanewise_status lanewise_code_cache_set_capacity(size_t bytes) {
    return guard([&] { set_code_cache_capacity(bytes); });
}

lanewise_status lanewise_type_bits(lanewise_type type, int* bits) {
    return answer(bits, "bits", [&] { return bits_of(type_of(type, "type")); });
}

lanewise_status lanewise_type_name(lanewise_type type, const char** name) {
    return answer(name, "name", [&] { return &name_of(type_of(type, "type")).front(); });
}

lanewise_status lanewise_tensor_dense(lanewise_type type, size_t rank, const int64_t* shape,
                                      lanewise_tensor** tensor) {
    return create_tensor(type, rank, shape, tensor, Layout::dense);
}

lanewise_status lanewise_tensor_ordered(lanewise_type type, size_t rank, const int64_t* shape,
                                        const int64_t* order, lanewise_tensor** tensor) {
    return create_tensor(type, rank, shape, tensor, [&](const Dims& sizes) {
        return Layout::ordered(sizes, dims_of(order, rank, "order"));
    });
}

lanewise_status lanewise_tensor_channels_last(lanewise_type type, size_t rank, const int64_t* shape,
                                              lanewise_tensor** tensor) {
    return create_tensor(type, rank, shape, tensor, Layout::channels_last);
}

lanewise_status lanewise_tensor_channels_blocked(lanewise_type type, size_t rank,
                                                 const int64_t* shape, int64_t block,
                                                 lanewise_tensor** tensor) {
    return create_tensor(type, rank, shape, tensor,
                         [&](const Dims& sizes) { return Layout::channels_blocked(sizes, block); });
}

lanewise_status lanewise_tensor_strided(lanewise_type type, size_t rank, const int64_t* shape,
                                        const int64_t* strides, int64_t offset,
                                        lanewise_tensor** tensor) {
    return create_tensor(type, rank, shape, tensor, [&](const Dims& sizes) {
        return Layout::strided(sizes, dims_of(strides, rank, "strides"), offset);
    });
}

lanewise_status lanewise_tensor_from_pieces(lanewise_type type, size_t rank, const int64_t* shape,
                                            const size_t* counts, const lanewise_piece* pieces,
                                            int64_t offset, lanewise_tensor** tensor) {
    return create_tensor(type, rank, shape, tensor, [&](const Dims& sizes) {
        std::vector<std::vector<Layout::Piece>> dimensions(rank);
        auto dimension = dimensions.begin();
        for (const std::size_t count : list(counts, rank, "counts")) {
            for (const auto [extent, stride] : list(pieces, count, "pieces")) {
                dimension->push_back({extent, stride});
            }
            pieces += count;
            ++dimension;
        }
        return Layout::from_pieces(sizes, dimensions, offset);
    });
}

lanewise_status lanewise_tensor_copy(const lanewise_tensor* tensor, lanewise_type type,
                                     lanewise_tensor** copy) {
    return create(copy, "copy", [&] {
        const Tensor& whole = tensor_of(tensor, "tensor");
        return Tensor{optional_type(type, "type").value_or(whole.type), whole.layout};
    });
}

lanewise_status lanewise_tensor_permuted(const lanewise_tensor* tensor, size_t rank,
                                         const int64_t* order, lanewise_tensor** view) {
    return create(view, "view", [&] {
        const Tensor& whole = tensor_of(tensor, "tensor");
        return Tensor{whole.type, whole.layout.permuted(dims_of(order, rank, "order"))};
    });
}

lanewise_status lanewise_tensor_transposed(const lanewise_tensor* tensor, lanewise_tensor** view) {
    return create(view, "view", [&] { return tensor_of(tensor, "tensor").transposed(); });
}

lanewise_status lanewise_tensor_broadcast(const lanewise_tensor* tensor, size_t rank,
                                          const int64_t* shape, lanewise_tensor** view) {
    return create(view, "view", [&] {
        const Tensor& whole = tensor_of(tensor, "tensor");
        return Tensor{whole.type, whole.layout.broadcast_to(dims_of(shape, rank, "shape"))};
    });
}

void lanewise_tensor_destroy(lanewise_tensor* tensor) { delete tensor; }

lanewise_status lanewise_tensor_get_info(const lanewise_tensor* tensor,
                                         lanewise_tensor_info* info) {
    return fill(info, "info", [&] {
        const Tensor& whole = tensor_of(tensor, "tensor");
        const Layout& layout = whole.layout;
        return lanewise_tensor_info{.struct_size = 0,
                                    .type = LANEWISE_F32 + static_cast<int>(whole.type),
                                    .is_strided = layout.is_strided(),
                                    .rank = layout.shape().size(),
                                    .shape = layout.shape().data(),
                                    .elements = layout.elements(),
                                    .offset = layout.offset(),
                                    .reach_begin = layout.reach().begin,
                                    .reach_end = layout.reach().end,
                                    .bytes = whole.bytes()};
    });
}

lanewise_status lanewise_tensor_dimension(const lanewise_tensor* tensor, size_t index,
                                          lanewise_dimension_info* info) {
    static_assert(sizeof(lanewise_piece) == sizeof(Layout::Piece));
    return fill(info, "info", [&] {
        const Layout& layout = tensor_of(tensor, "tensor").layout;
        const std::int64_t size = entry(layout.shape(), index);
        const auto pieces = layout.pieces(static_cast<int>(index));
        return lanewise_dimension_info{
            .struct_size = 0,
            .size = size,
            .padded_size = layout.padded_size(static_cast<int>(index)),
            .stride = pieces.size() == 1 ? pieces[0].stride : 0,
            .pieces = reinterpret_cast<const lanewise_piece*>(pieces.data()),
            .piece_count = pieces.size()};
    });
}

lanewise_status lanewise_tensor_offset_of(const lanewise_tensor* tensor, size_t rank,
                                          const int64_t* index, int64_t* offset) {
    return answer(offset, "offset", [&] {
        return tensor_of(tensor, "tensor").layout.offset_of(list(index, rank, "index", max_rank));
    });
}

lanewise_status lanewise_tensor_equal(const lanewise_tensor* first, const lanewise_tensor* second,
                                      lanewise_bool* equal) {
    return answer(equal, "equal",
                  [&] { return tensor_of(first, "first") == tensor_of(second, "second"); });
}

lanewise_status lanewise_tensor_explain(const lanewise_tensor* tensor, const char** text) {
    return answer(text, "text", [&] {
        return required(tensor, "tensor")
            .text.get([&] { return tensor->value.to_string(); })
            .c_str();
    });
}

lanewise_status lanewise_epilogue_create(lanewise_epilogue** epilogue) {
    return create(epilogue, "epilogue", [] { return Epilogue(); });
}

lanewise_status lanewise_epilogue_append(lanewise_epilogue* epilogue, lanewise_step step,
                                         size_t count, const double* parameters,
                                         const lanewise_tensor* operand) {
    return guard([&] {
        Epilogue& steps = required(epilogue, "epilogue").value;
        StepForm form =
            form_of(enumerator<Step::Kind::add_dst, LANEWISE_STEP_ADD_DST>(step, "step"), operand);
        const auto given = list(parameters, count, "parameters", form.parameters);
        check_range(static_cast<int>(count), form.required, form.parameters, "count");
        std::ranges::copy(given, form.step.parameters.begin());
        steps.push_back(std::move(form.step));
    });
}

void lanewise_epilogue_destroy(lanewise_epilogue* epilogue) { delete epilogue; }
