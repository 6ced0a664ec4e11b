#include "packing.hpp"

#include <algorithm>
#include <map>

#include "lanewise/reorder.hpp"

namespace lanewise::adapter {
namespace {

// One entry for each format that the process has seen. Descriptors and their blobs may refer to
// it at any time, so none is ever removed.
struct Packings {
    std::mutex mutex;
    std::map<std::uint64_t, Packing> by_key;
};

Packings& packings() {
    static auto* const all = new Packings;
    return *all;
}

// Equal for plans that read the same bytes as the same weights.
std::uint64_t key_of(const Plan& made, const Descriptor& plain) {
    std::string text = made.weights_format().to_string() + made.tensor(Role::weights).to_string();
    text.append(reinterpret_cast<const char*>(plain.dims), sizeof(plain.dims));
    return std::hash<std::string>()(text);
}

// Steps an index through a shape in row-major order. False after the last.
bool advance(Dims& index, const Dims& shape) {
    for (std::size_t dim = shape.size(); dim-- > 0;) {
        if (++index[dim] < shape[dim]) return true;
        index[dim] = 0;
    }
    return false;
}

std::vector<std::byte> converted(const float* values, const Layout& layout, const Tensor& to) {
    std::vector<std::byte> result(to.bytes());
    plan(Reorder{.src = Tensor{f32, layout}, .dst = to}, plan_options())
        .run({.src = values, .dst = result.data()});
    return result;
}

// A product that gives its bare sums as f32, for a src of zeros and ones.
class Probe {
public:
    // The rest of its quantisation may shape the format, so it stays, with neutral values.
    template <class Operator>
    Probe(Operator operation, const Packed& weights) : weights_(weights) {
        operation.dst = f32;
        operation.epilogue = {};
        operation.src_quantization.scales = {};
        operation.dst_quantization = {};
        plan_ =
            plan(operation, {.target = plan_options().target, .weights_format = weights.format()});
        src_.resize(operation.src.layout.reach().end);
        dst_.resize(plan_.dst().layout.reach().end);
    }

    void set(const Dims& index) { src_[plan_.tensor(Role::src).layout.offset_of(index)] = 1; }

    // Leaves src zero again.
    void run() {
        Arguments arguments{.weights = weights_, .dst = dst_.data()};
        std::vector<std::vector<std::byte>> buffers;
        for (const auto& [role, number, tensor, written] : plan_.parameters()) {
            if (written || role == Role::weights) continue;
            const float neutral = role == Role::weights_scales ? 1 : 0;
            buffers.push_back(
                role == Role::src
                    ? converted(src_.data(), tensor.layout, tensor)
                    : converted(&neutral, Layout().broadcast_to(tensor.shape()), tensor));
            arguments.set(role, buffers.back().data());
        }
        plan_.run(arguments);
        std::ranges::fill(src_, 0.0F);
    }

    [[nodiscard]] float get(const Dims& index) const {
        return dst_[plan_.dst().layout.offset_of(index)];
    }

private:
    const Packed& weights_;
    Plan plan_;
    std::vector<float> src_;
    std::vector<float> dst_;
};

// Some formats suit only one of the two arrangements, which differ only for several pixels.
Tensor image_like(const Tensor& image, const Dims& shape) {
    const bool last = image.layout.is_strided() && image.layout.stride(1) <= 1;
    return last ? Tensor::channels_last(image.type, shape) : Tensor::dense(image.type, shape);
}

}  // namespace

const Packing& packing_of(const Descriptor& desc) {
    const std::scoped_lock lock(packings().mutex);
    const auto found = packings().by_key.find(desc.packing);
    support(found != packings().by_key.end(), "the weights were packed by another process");
    return found->second;
}

// Image i has a one in channel i of each group, at one tap of the first of two windows.
void unpack(Convolution operation, const Packed& weights, float* plain) {
    const Layout& filters = operation.weights.layout;
    const Dims taps(filters.shape().begin() + 2, filters.shape().end());
    const std::int64_t inputs = filters.size(1);
    Dims shape{inputs, operation.src.size(1)};
    for (std::size_t axis = 0; axis < taps.size(); ++axis)
        shape.push_back((taps[axis] - 1) * operation.dilation[axis] + 1);
    shape.back() += operation.stride.back();
    operation.src = image_like(operation.src, shape);
    operation.padding = operation.padding_end = {};
    Probe probe(operation, weights);

    Dims tap(taps.size());
    do {
        Dims from(shape.size());
        Dims to(shape.size());
        for (std::size_t axis = 0; axis < taps.size(); ++axis)
            from[2 + axis] = tap[axis] * operation.dilation[axis];
        for (from[1] = 0; from[1] < shape[1]; ++from[1]) {
            from[0] = from[1] % inputs;
            probe.set(from);
        }
        probe.run();
        std::ranges::fill(from, 0);
        std::ranges::copy(tap, to.begin() + 2);
        for (to[0] = 0; to[0] < filters.size(0); ++to[0]) {
            for (to[1] = 0; to[1] < inputs; ++to[1]) {
                from[0] = to[1];
                from[1] = to[0];
                plain[filters.offset_of(to)] = probe.get(from);
            }
        }
    } while (advance(tap, taps));
}

// Image i has a one in channel i of each group, so far inside that the padding cuts off no tap.
void unpack(TransposedConvolution operation, const Packed& weights, float* plain) {
    const Layout& filters = operation.weights.layout;
    const std::int64_t inputs = filters.size(0) / operation.groups;
    const std::size_t axes = operation.stride.size();
    Dims shape{inputs, filters.size(0)};
    Dims impulse(2);
    for (std::size_t axis = 0; axis < axes; ++axis) {
        impulse.push_back(
            std::max<std::int64_t>({operation.padding[axis], operation.padding_end[axis], 1}));
        shape.push_back(2 * impulse.back() + 1);
    }
    operation.src = image_like(operation.src, shape);
    Probe probe(operation, weights);
    for (impulse[1] = 0; impulse[1] < shape[1]; ++impulse[1]) {
        impulse[0] = impulse[1] % inputs;
        probe.set(impulse);
    }
    probe.run();

    Dims to(shape.size());
    Dims from(shape.size());
    do {
        from[0] = to[0] % inputs;
        from[1] = to[0] / inputs * filters.size(1) + to[1];
        for (std::size_t axis = 0; axis < axes; ++axis) {
            from[2 + axis] = impulse[2 + axis] * operation.stride[axis] - operation.padding[axis] +
                             to[2 + axis] * operation.dilation[axis];
        }
        plain[filters.offset_of(to)] = probe.get(from);
    } while (advance(to, filters.shape()));
}

// src is the identity matrix, some rows at a time.
void unpack(Matmul operation, const Packed& weights, float* plain) {
    const Layout& matrices = operation.weights.layout;
    const std::size_t row = matrices.rank() - 2;
    const std::int64_t depth = matrices.size(-2);
    const std::int64_t rows = std::min<std::int64_t>(depth, 256);
    Dims shape(matrices.rank(), 1);
    shape[row] = rows;
    shape.back() = depth;
    operation.src = Tensor::dense(operation.src.type, shape);
    Probe probe(operation, weights);

    for (std::int64_t first = 0; first < depth; first += rows) {
        Dims part = matrices.shape();
        part[row] = std::min(rows, depth - first);
        Dims index(part.size());
        for (index[row] = 0; index[row] < part[row]; ++index[row]) {
            index.back() = first + index[row];
            probe.set(index);
        }
        probe.run();
        std::ranges::fill(index, 0);
        do {
            const float value = probe.get(index);
            index[row] += first;
            plain[matrices.offset_of(index)] = value;
            index[row] -= first;
        } while (advance(index, part));
    }
}

ProductWeights::ProductWeights(Builder& b, const Descriptor& desc, const Grouping& grouping,
                               bool may_pack)
    : b_(b),
      desc_(desc),
      packed_(desc.is_packed() || (desc.is_any() && may_pack && !desc.is_empty())) {
    if (packed_) {
        value_.tensor = *regrouped(tensor_of(dense(desc.type, desc.shape())), grouping);
    } else {
        value_ = b.regroup(b.input(DNNL_ARG_WEIGHTS, or_dense(desc)), grouping);
    }
}

PlanOptions ProductWeights::options() const {
    if (!desc_.is_packed()) return plan_options();
    const Plan& packer = packing_of(desc_).plan;
    support(packer.tensor(Role::weights) == value_.tensor,
            "the weights were packed for another kind of problem");
    return {.target = plan_options().target, .weights_format = packer.weights_format()};
}

void ProductWeights::bind(const Plan& made, const std::function<Unpack()>& make_unpack) {
    if (packed_ && desc_.is_any()) {
        const Descriptor plain = or_dense(desc_);
        if (made.packed_size() == 0) {
            desc_ = plain;
        } else {
            desc_.kind = dnnl_format_kind_opaque;
            desc_.packing = key_of(made, plain);
            desc_.packed_bytes = made.packed_size();
            const std::scoped_lock lock(packings().mutex);
            if (!packings().by_key.contains(desc_.packing))
                packings().by_key.emplace(desc_.packing, Packing{plain, made, make_unpack()});
        }
    }
    b_.bind(Role::weights, packed_ ? b_.input(DNNL_ARG_WEIGHTS, desc_) : value_);
}

}  // namespace lanewise::adapter
