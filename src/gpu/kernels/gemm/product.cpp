#include "gpu/kernels/gemm/product.hpp"

#include "core/text.hpp"
#include "gpu/kernels/epilogue.hpp"
#include "gpu/kernels/gemm/schedules.hpp"

namespace lanewise::gpu {
namespace {

constexpr Index granule = 32;         // Factors are probed and packed in tiles of this size.
constexpr Index widest_run = 16;      // In bytes.
constexpr Index reuse_to_pack = 256;  // From so many uses of each element, a copy pays.

Point tile_at(const Expr& row, const Expr& column) {
    return {row + tile_row(), column + tile_column()};
}

std::string kernel_name(const Program& program, const std::string& job) {
    return text("{}_{}", job, program.kernels.size());
}

void describe(Program& program, const std::string& part) {
    program.strategy += (program.strategy.empty() ? "" : "; ") + part;
}

// A tensor of (batch, row, column) in the workspace.
Factor scratch(Program& program, Role role, const Tensor& tensor) {
    const Index start = program.workspace_bytes;
    program.workspace_bytes += round_up(static_cast<Index>(tensor.bytes()), workspace_alignment);
    const auto place = [](const Expr& batch, const Expr& row, const Expr& column) {
        return Factor::Place{{batch, row, column}};
    };
    return {role, tensor, {tensor.size(1), tensor.size(2)}, place, start};
}

Fit probe(const Target& target, const Product& product, const Factor& factor, Consumer consumer) {
    Builder b(target, "probe", 1, target.device.sub_group_size);
    const auto any = [&](Index count) {
        return b.index(b.read(b.variable(b.value(0))), {0, count});
    };
    const Expr batch = any(product.batches);
    const Expr row = any(ceil_div(factor.shape[0], granule)) * granule;
    const Expr column = any(ceil_div(factor.shape[1], granule)) * granule;
    const View view = factor.view(b, batch, tile_at(row, column), {granule, granule});

    Fit fit{memory_axis(view), widest_run};
    Shape run{1, 1};
    run.at(fit.axis) = granule;
    const Point start{fit.axis == 1 ? any(granule) : 0, fit.axis == 0 ? any(granule) : 0};
    for (const PlannedMessage& message :
         plan_access(b, view.part(start, run), Operation::load, {.scope = Scope::lane}).messages) {
        fit.run_bytes = std::min(fit.run_bytes, Index{message.type.unit} * message.type.count);
    }
    if (target.device.has(MessageKind::block_2d) &&
        suits_matrix_instruction(target.device, product)) {
        const auto plan = plan_access(b, view, Operation::load, {Scope::sub_group, consumer});
        fit.blocks = std::ranges::all_of(plan.messages, [](const PlannedMessage& message) {
            return message.type.kind == MessageKind::block_2d;
        });
    }
    return fit;
}

// Copies a factor into the workspace, aligned and padded with zeros.
Factor pack(Program& program, const Target& target, const Product& product, const Factor& factor,
            int axis) {
    const Dims tiles{product.batches, ceil_div(factor.shape[0], granule),
                     ceil_div(factor.shape[1], granule)};
    const Dims shape{tiles[0], tiles[1] * granule, tiles[2] * granule};
    const Layout layout = Layout::ordered(shape, {0, 2 - axis, 1 + axis});
    Factor packed = scratch(program, factor.role, {factor.tensor.type, layout});

    Builder b(target, kernel_name(program, "pack"), tiles[0] * tiles[1] * tiles[2],
              std::min(target.device.max_group_size, 128));
    const std::vector<Expr> tile = unflatten(b.group(), tiles);
    const Point point = tile_at(tile[1] * granule, tile[2] * granule);
    const View to = packed.view(b, tile[0], point, {granule, granule});
    const Access access = filled(b, to, 0.0F).alike();
    store(b, to, load(b, factor.view(b, tile[0], point, to.shape), access));
    program.kernels.push_back(b.finish());
    describe(program, text("pack {}", name_of(factor.role)));
    return packed;
}

// Packs a factor that only narrow messages can load, if it is used often and would not grow much.
Fit prepare(Program& program, const Target& target, Product& product, Consumer consumer) {
    Factor& factor = consumer == Consumer::a ? product.a : *product.b;
    const Fit fit = probe(target, product, factor, consumer);
    const bool wants_blocks = target.device.has(MessageKind::block_2d) &&
                              suits_matrix_instruction(target.device, product);
    const bool is_narrow = wants_blocks ? !fit.blocks : fit.run_bytes < widest_run;
    const Index uses = consumer == Consumer::a ? product.n() : product.m();
    const Layout::Range reach = factor.tensor.layout.reach();
    const Index stored = std::min(factor.tensor.elements(), reach.end - reach.begin);
    const double elements = static_cast<double>(product.batches) *
                            static_cast<double>(factor.shape[0]) *
                            static_cast<double>(factor.shape[1]);
    if (!is_narrow || uses < reuse_to_pack ||
        std::min(factor.shape[0], factor.shape[1]) < granule / 2 ||
        elements > 2 * static_cast<double>(stored)) {
        return fit;
    }
    factor = pack(program, target, product, factor, fit.axis);
    return probe(target, product, factor, consumer);
}

// Sends the sums of the product's chunks to the workspace, and gives the product that adds them up.
Product split(Program& program, Product& product, Index chunks) {
    const Index m = product.m();
    const Index n = product.n();
    const Factor result = product.c;
    product.c = scratch(program, result.role, Tensor::dense(f32, {product.batches * chunks, m, n}));

    Product sum{"sum",
                product.batches,
                product.c,
                std::nullopt,
                result,
                std::exchange(product.epilogue, nullptr),
                product.independent_rows};
    sum.a.shape = {m * n, chunks};
    sum.a.place = [chunks, n](const Expr& batch, const Expr& element, const Expr& chunk) {
        return Factor::Place{{batch * chunks + chunk, element / n, element % n}};
    };
    sum.c.shape = {m * n, 1};
    sum.c.place = [result, n](const Expr& batch, const Expr& element, const Expr&) {
        return result.place(batch, element / n, element % n);
    };
    return sum;
}

}  // namespace

View Factor::view(Builder& b, const Expr& batch, const Point& point, Shape tile) const {
    auto [index, mask] = place(batch, point[0], point[1]);
    return {.name = text("{}{}", name_of(role), workspace_start ? " in the workspace" : ""),
            .buffer =
                workspace_start ? b.workspace(tensor, *workspace_start) : b.argument(role, tensor),
            .layout = tensor.layout,
            .shape = tile,
            .index = std::move(index),
            .mask = mask && point[0] < shape[0] && point[1] < shape[1]};
}

void Product::finish(Builder& builder, const View& view, Fragment sums) const {
    if (epilogue) return store_result(builder, *epilogue, view, std::move(sums));
    store(builder, view, sums);
}

Sums::Sums(Builder& b, Index count) : b_(b) {
    for (Index i = 0; i < count; ++i) sums_.push_back(b.variable(0.0F));
}

std::span<Value> Sums::values() {
    while (values_.size() < sums_.size()) values_.push_back(b_.read(sums_[values_.size()]));
    return values_;
}

std::vector<Value> Sums::loop(Index steps, Index run,
                              const std::function<void(const Expr&)>& body) {
    const auto step = [&](const Expr& number) {
        body(number);
        for (std::size_t i = 0; i < values_.size(); ++i) b_.assign(sums_[i], values_[i]);
        values_.clear();
    };
    if (steps <= run) {
        b_.loop(steps, step);
    } else {
        Sums totals(b_, std::ssize(sums_));
        b_.loop(ceil_div(steps, run), [&](const Expr& outer) {
            b_.loop(min(steps - outer * run, run), [&](const Expr& inner) {
                step(b_.index(b_.value(outer * run + inner), {0, steps}));
            });
            for (std::size_t i = 0; i < sums_.size(); ++i) {
                b_.assign(totals.sums_[i], b_.read(totals.sums_[i]) + b_.read(sums_[i]));
                b_.assign(sums_[i], 0.0F);
            }
        });
        sums_ = totals.sums_;
    }
    const std::span<const Value> result = values();
    return {result.begin(), result.end()};
}

void schedule(Program& program, const Target& target, Product product) {
    if (product.batches == 0 || product.m() == 0 || product.n() == 0) return;
    const Index thinnest =
        product.independent_rows ? product.n() : std::min(product.m(), product.n());
    std::optional<Tiling> tiling;
    if (thinnest > 2 && product.k() > 0) {
        const Fit a = prepare(program, target, product, Consumer::a);
        const Fit b = prepare(program, target, product, Consumer::b);
        tiling = choose_tiling(target.device, product, {a, b});
    }
    const Index chunks = tiling ? tiling->chunks : dot_chunks(target.device, product);
    std::optional<Product> sum;
    if (chunks > 1) sum = split(program, product, chunks);

    const std::string name = kernel_name(program, product.name);
    program.kernels.push_back(tiling ? tiled_kernel(target, name, product, *tiling)
                                     : dots_kernel(target, name, product, chunks));
    describe(program, text("{} by {}{}", product.name, tiling ? tiling->to_string() : "dots",
                           chunks > 1 ? text(", K in {} chunks", chunks) : ""));
    if (sum) schedule(program, target, std::move(*sum));
}

}  // namespace lanewise::gpu
