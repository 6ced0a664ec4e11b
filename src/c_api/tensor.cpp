#include <algorithm>

#include "c_api/boundary.hpp"

// What operators are described with: types, tensors and epilogues.

using namespace lanewise;
using namespace lanewise::c_api;

struct lanewise_epilogue {
    Epilogue value;
};

namespace {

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

}  // namespace lanewise::c_api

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
