#include "gpu/kernels/padding.hpp"

#include "core/text.hpp"
#include "gpu/access/access.hpp"

namespace lanewise::gpu {

// One kernel for each padded dimension. It covers the padding of the earlier ones too.
void zero_padding(Program& program, const Target& target, Role role, const Tensor& tensor) {
    const Layout& layout = tensor.layout;
    const int lanes = std::min(target.device.max_group_size, 128);
    std::vector<Interval> bounds;
    for (const Index size : layout.shape()) bounds.push_back({0, size});
    for (int dim = 0; dim < layout.rank() && layout.elements() > 0; ++dim) {
        bounds[dim] = {layout.size(dim), layout.padded_size(dim)};
        if (!bounds[dim].empty()) {
            // The padded dimension runs fastest, as its innermost piece usually does in memory.
            Dims shape;
            Index count = 1;
            for (const Interval& each : bounds) count *= shape.emplace_back(each.size());
            std::swap(shape[dim], shape.back());

            Builder b(target, text("zero_padding_{}", program.kernels.size()),
                      ceil_div(count, lanes), lanes);
            const Expr position = b.group() * lanes + tile_column();
            View view{.name = "padding",
                      .buffer = b.argument(role, tensor),
                      .layout = layout,
                      .shape = {1, lanes},
                      .index = unflatten(position, shape),
                      .mask = position < count,
                      .bounds = bounds};
            std::swap(view.index[dim], view.index.back());
            view.index[dim] = view.index[dim] + layout.size(dim);
            Fragment zeros = filled(b, view, 0.0F);
            zeros.type = tensor.type;
            std::ranges::fill(zeros.values, Value::from_bits(0));
            store(b, view, zeros);
            program.kernels.push_back(b.finish());
        }
        bounds[dim].begin = 0;
    }
}

}  // namespace lanewise::gpu
