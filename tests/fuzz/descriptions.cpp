#include "fuzz/descriptions.hpp"

#include <cstdio>
#include <cstdlib>
#include <numeric>

namespace lanewise::fuzz {

std::int64_t times(std::int64_t a, std::int64_t b) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

void require(lanewise_status status) {
    if (status == LANEWISE_OK) return;
    std::fprintf(stderr, "status %d: %s\n", status, lanewise_last_error());
    std::abort();
}

bool accepted(lanewise_status status) {
    if (status == LANEWISE_INTERNAL_ERROR || lanewise_last_error()[0] == 0) require(status);
    return status == LANEWISE_OK;
}

Shape shape_of(const lanewise_tensor* tensor) {
    lanewise_tensor_info info{.struct_size = sizeof info};
    if (!accepted(lanewise_tensor_get_info(tensor, &info))) return {};
    return {info.shape, info.shape + info.rank};
}

Shape Descriptions::shape(int rank) {
    Shape sizes(one_in(40) ? below(LANEWISE_MAX_RANK + 2) : rank);
    for (std::int64_t& each : sizes) each = size();
    return sizes;
}

lanewise_type Descriptions::type() {
    if (one_in(6)) return code(LANEWISE_S64, LANEWISE_F32);
    return among(std::array{LANEWISE_F32, LANEWISE_F32, LANEWISE_BF16, LANEWISE_F16});
}

Shape Descriptions::order(std::size_t rank) {
    Shape dims(rank);
    std::iota(dims.begin(), dims.end(), 0);
    for (int i = 1; i < std::ssize(dims); ++i) std::swap(dims[i], dims[below(i + 1)]);
    return dims;
}

lanewise_status Descriptions::arrange(lanewise_type type, const Shape& shape,
                                      lanewise_tensor** tensor) {
    const std::size_t rank = shape.size();
    const int form = below(10);
    if (form < 3 || (form < 6 && rank < 2)) {
        return lanewise_tensor_dense(type, rank, shape.data(), tensor);
    }
    if (form < 5) return lanewise_tensor_channels_last(type, rank, shape.data(), tensor);
    if (form == 5) {
        const std::int64_t block = mostly(among(std::array{3, 4, 8, 16}), 8);
        return lanewise_tensor_channels_blocked(type, rank, shape.data(), block, tensor);
    }

    Shape dims = order(rank);
    if (form == 6) {
        for (std::int64_t& dim : dims) dim = mostly(dim);
        return lanewise_tensor_ordered(type, rank, shape.data(), dims.data(), tensor);
    }

    // Nested in that order, with gaps, reversals and repetitions.
    std::int64_t next = 1;
    const auto piece = [&](std::int64_t extent) {
        const std::int64_t gap = among(std::array{1, 1, 1, 1, 1, 2, -1, 0});
        const lanewise_piece made{extent, mostly(times(next, gap), 16)};
        next = times(times(next, extent), gap == 2 ? 2 : 1);
        return made;
    };
    const std::int64_t offset = mostly(one_in(3) ? 2 * below(4) : 0, 16);
    if (form < 9) {
        Shape strides(rank);
        for (const std::int64_t dim : dims) strides[dim] = piece(shape[dim]).stride;
        return lanewise_tensor_strided(type, rank, shape.data(), strides.data(), offset, tensor);
    }

    std::vector<std::size_t> counts;
    std::vector<lanewise_piece> pieces;
    for (std::int64_t rest : shape) {
        const std::size_t first = pieces.size();
        for (; rest > 0 && one_in(3); rest = (rest - 1) / std::max(pieces.back().extent, 1L) + 1) {
            pieces.push_back(piece(mostly(2 + below(3), 16)));
        }
        pieces.push_back(piece(mostly(rest)));
        std::reverse(pieces.begin() + static_cast<std::ptrdiff_t>(first), pieces.end());
        counts.push_back(pieces.size() - first);
    }
    return lanewise_tensor_from_pieces(type, rank, shape.data(), counts.data(), pieces.data(),
                                       offset, tensor);
}

const lanewise_tensor* Descriptions::tensor(lanewise_type type, Shape shape) {
    if (one_in(100)) shape.resize(below(LANEWISE_MAX_RANK + 2), 1);
    for (std::int64_t& each : shape) each = mostly(each, 200);

    lanewise_tensor* made = nullptr;
    if (one_in(16)) {
        // A view of one element may be of any size.
        lanewise_tensor* scalar = nullptr;
        accepted(lanewise_tensor_dense(type, 0, nullptr, &scalar));
        accepted(lanewise_tensor_broadcast(keep(scalar, lanewise_tensor_destroy), shape.size(),
                                           shape.data(), &made));
    } else {
        accepted(arrange(type, shape, &made));
    }
    const char* text = nullptr;
    if (made != nullptr && one_in(8)) require(lanewise_tensor_explain(made, &text));
    return keep(made, lanewise_tensor_destroy);
}

const lanewise_tensor* Descriptions::operand(lanewise_type type, Shape shape) {
    const int kept = below(4);
    for (std::int64_t& each : shape) each = below(3) < kept ? each : 1;
    if (!shape.empty() && one_in(4)) shape.erase(shape.begin());
    return tensor(type, shape);
}

lanewise_dims Descriptions::attribute(int axes, int least, bool required) {
    if (!required && one_in(2)) return {};
    Shape values(one_in(60) ? below(LANEWISE_MAX_RANK + 2) : one_in(3) ? 1 : axes);
    for (std::int64_t& value : values) value = mostly(least + below(3), 12);
    return {keep(values), values.size()};
}

lanewise_output Descriptions::output(const Shape& shape) {
    if (one_in(3)) return {.tensor = tensor(type(), shape), .layout_only = code(2)};
    return {.type = one_in(4) ? type() : LANEWISE_TYPE_DEFAULT};
}

lanewise_quantization Descriptions::quantization(const Shape& shape) {
    if (!one_in(6)) return {};
    Shape groups(shape.size(), 1);
    for (std::size_t i = 0; i < shape.size(); ++i) {
        if (one_in(3)) groups[i] = shape[i] / among(std::array{1, 1, 2});
    }
    const lanewise_type integers = among(std::array{LANEWISE_S32, LANEWISE_S8, LANEWISE_U8});
    return {tensor(type(), groups), one_in(3) ? tensor(integers, groups) : nullptr};
}

const lanewise_epilogue* Descriptions::epilogue(const Shape& shape) {
    if (one_in(2)) return nullptr;
    lanewise_epilogue* steps = nullptr;
    require(lanewise_epilogue_create(&steps));
    for (int count = one_in(30) ? below(36) : 1 + below(2); count > 0; --count) {
        const lanewise_step step = code(LANEWISE_STEP_ADD_DST + 1);
        const bool binary = step > LANEWISE_STEP_BIAS && step < LANEWISE_STEP_ADD_DST;
        const lanewise_tensor* other = binary ? operand(type(), shape) : nullptr;
        const std::array parameters{real(), real()};
        int given = below(3);
        while (given >= 0 &&
               !accepted(lanewise_epilogue_append(steps, step, given, parameters.data(), other))) {
            --given;
        }
    }
    return keep(steps, lanewise_epilogue_destroy);
}

}  // namespace lanewise::fuzz
