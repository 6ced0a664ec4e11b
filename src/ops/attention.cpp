#include "ops/attention.hpp"

#include <cmath>

#include "core/fail.hpp"

namespace lanewise::ops {
namespace {

constexpr const char* name = "attention";
constexpr Index widest_head = Index{1} << 24;

// The size of a dimension, counted from the end, that may be absent.
Index size_at(const Tensor& tensor, int dim) { return -dim > tensor.rank() ? 1 : tensor.size(dim); }

void check_matrices(const Attention& attention) {
    const auto check_one = [](const char* argument, const Tensor& tensor, const char* form) {
        require_type(name, argument, tensor, wide_floats);
        if (tensor.rank() < 2) {
            reject(name, "{} has rank {}, but must be (batch..., {})", argument, tensor.rank(),
                   form);
        }
    };
    const Tensor& query = attention.query;
    const Tensor& key = attention.key;
    const Tensor& value = attention.value;
    check_one("query", query, "L, D");
    check_one("key", key, "S, D");
    check_one("value", value, "S, E");
    if (query.size(-1) != key.size(-1)) {
        reject(name, "query {} has D = {}, but key {} has D = {}", tuple_text(query.shape()),
               query.size(-1), tuple_text(key.shape()), key.size(-1));
    }
    if (std::max(key.size(-1), value.size(-1)) > widest_head) {
        unsupported(name, "D is {} and E is {}, but neither may exceed {}", key.size(-1),
                    value.size(-1), widest_head);
    }
    if (key.size(-2) != value.size(-2)) {
        reject(name, "key {} has S = {}, but value {} has S = {}", tuple_text(key.shape()),
               key.size(-2), tuple_text(value.shape()), value.size(-2));
    }
}

// The leading dimensions of dst. Sets `group`.
Dims broadcast_batch(const Attention& attention, Index& group) {
    const Tensor& query = attention.query;
    const Tensor& key = attention.key;
    const Tensor& value = attention.value;
    const auto both = [&](Index first, Index second) {
        if (first != second && first != 1 && second != 1) {
            reject(name, "the batches of query {}, key {} and value {} do not broadcast",
                   tuple_text(query.shape()), tuple_text(key.shape()), tuple_text(value.shape()));
        }
        return first == 1 ? second : first;
    };
    Dims batch;
    for (int dim = -std::max({query.rank(), key.rank(), value.rank()}); dim < -2; ++dim) {
        const Index own = size_at(query, dim);
        const Index shared = both(size_at(key, dim), size_at(value, dim));
        if (dim == -3 && own != 1 && shared > 0) {
            if (own % shared != 0) {
                reject(name, "query has {} heads, but needs a multiple of the {} of key and value",
                       own, shared);
            }
            group = own / shared;
            batch.push_back(own);
        } else {
            batch.push_back(both(own, shared));
        }
    }
    return batch;
}

void check_mask(const Tensor& mask, const Dims& scores) {
    require_type(name, "mask", mask, {u8, f32, bf16, f16});
    const auto fits = [](Index size, Index wanted) { return size == wanted || size == 1; };
    const Dims& shape = mask.shape();
    if (shape.size() > scores.size() ||
        !std::equal(shape.rbegin(), shape.rend(), scores.rbegin(), fits)) {
        reject(name, "mask has shape {}, which does not broadcast to the scores {}",
               tuple_text(shape), tuple_text(scores));
    }
}

}  // namespace

std::string AttentionProblem::attributes() const {
    return text("scale {}{}", scale, diagonal ? text(", causal from diagonal {}", *diagonal) : "");
}

AttentionProblem check(const Attention& attention) {
    check_matrices(attention);
    const Index queries = attention.query.size(-2);
    const Index keys = attention.key.size(-2);

    AttentionProblem problem;
    problem.name = name;
    problem.roles.src = Role::query;
    problem.src = attention.query;
    problem.extras.reserve(3);
    problem.extras.push_back({Role::key, attention.key});
    problem.extras.push_back({Role::value, attention.value});

    Dims shape = broadcast_batch(attention, problem.group);
    shape.insert(shape.end(), {queries, keys});
    if (attention.mask) {
        check_mask(*attention.mask, shape);
        problem.extras.push_back({Role::mask, *attention.mask});
    }
    shape.back() = attention.value.size(-1);
    problem.dst = resolve_output(name, attention.dst, Tensor::dense(attention.query.type, shape));
    require_type(name, "dst", problem.dst, wide_floats);

    const auto depth = static_cast<double>(std::max<Index>(attention.query.size(-1), 1));
    problem.scale = attention.scale.value_or(static_cast<float>(1 / std::sqrt(depth)));
    if (!std::isfinite(problem.scale)) {
        reject(name, "scale is {}, but must be finite", problem.scale);
    }
    switch (attention.causal) {
        case Attention::Causal::none: break;
        case Attention::Causal::top_left: problem.diagonal = 0; break;
        case Attention::Causal::bottom_right: problem.diagonal = keys - queries; break;
        default:
            reject(name, "causal is {}, but must be none, top_left or bottom_right",
                   static_cast<int>(attention.causal));
    }
    return problem;
}

}  // namespace lanewise::ops
