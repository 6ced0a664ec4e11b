#include <numeric>

#include "gpu/kernels/gemm/schedules.hpp"

namespace lanewise::gpu {
namespace {

using Kind = Tiling::Kind;
using Registers = std::vector<Value>;
using Slice = std::array<Registers, 2>;  // What a team holds of a and of b, for a few terms.

constexpr Index vector_length = 4;  // A lane's rows, and its columns, come in runs of this length.
constexpr Index band_tiles =
    8;  // Neighbouring groups take so many tiles of a, to share them in L2.

// Side 0 is a, whose dimension 0 is kept in c; side 1 is b, whose dimension 1 is.
template <class Item>
std::array<Item, 2> oriented(int side, const Item& kept, const Item& summed) {
    return side == 0 ? std::array{kept, summed} : std::array{summed, kept};
}

const Expr& tile_index(int dim) { return dim == 0 ? tile_row() : tile_column(); }

class TiledKernel {
public:
    TiledKernel(Builder& b, const Product& product, const Tiling& tiling, const Shape& tiles)
        : b_(b), product_(product), tiling_(tiling), fma_(tiling.kind == Kind::fma) {
        const Index band = std::gcd(tiles[0], band_tiles);
        const std::vector<Expr> group =
            unflatten(b.group(), {product.batches, tiling.chunks, tiles[0] / band, tiles[1], band});
        batch_ = group[0];
        chunk_ = group[1];
        origin_ = {(group[2] * band + group[4]) * tiling.size(0), group[3] * tiling.size(1)};
        const Expr team = fma_ ? b.thread() : b.sub_group();
        team_ = {team / tiling.teams[1], team % tiling.teams[1]};
    }

    void generate() {
        const Index count = tiling_.team[0] * tiling_.team[1] / lanes_of(b_, scope());
        Sums sums(b_, count);
        finish(tiling_.kind == Kind::direct ? sum_directly(sums) : sum_through_stages(sums));
    }

private:
    [[nodiscard]] Scope scope() const { return fma_ ? Scope::lane : Scope::sub_group; }
    [[nodiscard]] const MatrixInstruction& matrix() const { return *b_.device().matrix; }

    // Where a team's rows or columns lie in the group's tile. Those of lanes interleave, so that
    // neighbours read neighbouring vectors.
    [[nodiscard]] Expr within_group(int dim, const Expr& index) const {
        if (!fma_) return team_.at(dim) * tiling_.team.at(dim) + index;
        return (index / vector_length * tiling_.teams.at(dim) + team_.at(dim)) * vector_length +
               index % vector_length;
    }

    // The group's tile of a factor for one step. Past the last step it is all zeros.
    View source(int side, const Expr& step) {
        const Expr k = (chunk_ * tiling_.steps + step) * tiling_.k + tile_index(1 - side);
        View view = (side == 0 ? product_.a : *product_.b)
                        .view(b_, batch_, oriented(side, origin_.at(side) + tile_index(side), k),
                              oriented(side, tiling_.size(side), tiling_.k));
        view.mask = view.mask && step < tiling_.steps;
        return view;
    }

    // A team's registers for so many terms of the group's tile.
    Registers operand(int side, const View& tile, Index first, Index terms) {
        const View part = tile.mapped(
            oriented(side, within_group(side, tile_index(side)), tile_index(1 - side) + first),
            oriented(side, tiling_.team.at(side), terms));
        if (fma_) {
            const Layout in_order = Layout::dense({part.shape[0], part.shape[1]});
            return load(b_, part, {.scope = Scope::lane, .layout = in_order}).values;
        }
        const Consumer consumer = side == 0 ? Consumer::a : Consumer::b;
        Registers elements = load(b_, part, {Scope::sub_group, consumer}).values;
        if (side == 0 && matrix().a_unit == 2) return elements;
        Registers pairs;
        for (std::size_t i = 0; i < elements.size(); i += 2) {
            pairs.push_back(b_.pack(std::span(elements).subspan(i, 2), 2));
        }
        return pairs;
    }

    void multiply(const Slice& slice, Index terms, Sums& sums) {
        const auto& [x, y] = slice;
        if (fma_) {
            for (std::size_t i = 0; Value & sum : sums.values()) {
                sum = b_.fma(x[i / y.size()], y[i % y.size()], sum);
                ++i;
            }
            return;
        }
        const Index rows = tiling_.team[0] / matrix().m;
        const Index columns = tiling_.team[1] / matrix().n;
        const Index depth = terms / matrix().k;
        const auto part = [](const auto& all, Index parts, Index number) {
            return std::span(all).subspan(number * (all.size() / parts), all.size() / parts);
        };
        for (Index k = 0; k < depth; ++k) {
            for (Index i = 0; i < rows * columns; ++i) {
                // Back and forth, so that each instruction shares an operand with the last.
                const Index row = i / columns;
                const Index column = row % 2 == 0 ? i % columns : columns - 1 - i % columns;
                b_.matrix(product_.a.tensor.type, part(x, rows * depth, row * depth + k),
                          part(y, depth * columns, k * columns + column),
                          part(sums.variables(), rows * columns, row * columns + column));
            }
        }
    }

    Registers sum_directly(Sums& sums) {
        const auto fetch = [&](const Expr& step) {
            for (const int side : {0, 1}) {
                const View view = source(side, step);
                const Access access{.cache = Cache::reused};
                const AccessPlan plan = plan_access(b_, view, Operation::prefetch, access);
                // Lane by lane, it would cost as much as it hides.
                if (!plan.messages.empty() && plan.messages[0].type.kind == MessageKind::block_2d) {
                    prefetch(b_, view, access);
                }
            }
        };
        for (int step = 0; step < tiling_.stages - 1; ++step) fetch(step);
        return sums.loop(tiling_.steps, tiling_.run / tiling_.k, [&](const Expr& step) {
            const Slice slice{operand(0, source(0, step), 0, tiling_.k),
                              operand(1, source(1, step), 0, tiling_.k)};
            fetch(step + (tiling_.stages - 1));
            multiply(slice, tiling_.k, sums);
        });
    }

    // The stages of a factor in shared memory, laid out for the messages that will read them.
    View make_stages(int side) {
        using Pieces = std::vector<Layout::Piece>;
        const Index kept = tiling_.size(side);
        const Index k = tiling_.k;
        const Shape shape = oriented(side, kept, k);
        Index stage = kept * k;
        std::array<Pieces, 2> pieces;
        Swizzle swizzle;
        if (fma_) {
            // The gap spreads a transposing store over the banks.
            const Index pitch = kept + vector_length;
            pieces = oriented(side, Pieces{{kept, 1}}, Pieces{{k, pitch}});
            stage = k * pitch;
        } else if (b_.device().has(MessageKind::matrix_rows)) {
            // Either way round, as it lies in global memory.
            const int axis = tiling_.fits.at(side).axis;
            const Index length = shape.at(axis);
            pieces = oriented(axis, Pieces{{length, 1}}, Pieces{{stage / length, length}});
            swizzle = Swizzle::for_rows(length, product_.a.tensor.type);
        } else {
            // Each operand of the instruction is one 1-D block; that of B has its terms in pairs.
            const Index depth = matrix().k;
            const Index n = matrix().n;
            const Layout::Piece slices{k / depth, kept * depth};
            pieces = {Pieces{{kept, depth}}, Pieces{slices, {depth, 1}}};
            if (side == 1) {
                pieces = {Pieces{slices, {depth / 2, 2 * n}, {2, 1}},
                          Pieces{{kept / n, depth * n}, {n, 2}}};
            }
        }
        const Factor& factor = side == 0 ? product_.a : *product_.b;
        return {.name = std::string(name_of(factor.role)),
                .buffer = b_.shared(fma_ ? f32 : factor.tensor.type, tiling_.stages * stage),
                .layout = Layout::from_pieces({tiling_.stages, shape[0], shape[1]},
                                              {{{tiling_.stages, stage}}, pieces[0], pieces[1]}),
                .shape = shape,
                .index = {0, tile_row(), tile_column()},
                .swizzle = swizzle};
    }

    [[nodiscard]] View stage(int side, const Expr& step) const {
        View view = stages_.at(side);
        view.index[0] = step % tiling_.stages;
        return view;
    }

    // Starts a tile on its way to its stage. What cannot be copied waits in registers for `land`.
    void fetch(int side, const Expr& step) {
        const View from = source(side, step);
        const View to = stage(side, step);
        if (copy_async(b_, from, to)) return;
        const bool turns = !fma_ && memory_axis(from) != memory_axis(to);
        in_flight_.emplace_back(to, load(b_, from, {.adjacent_rows = turns ? 2 : 1}));
    }

    void fetch(const Expr& step) {
        for (const int side : {0, 1}) fetch(side, step);
        if (b_.device().has(MessageKind::async_copy)) b_.commit();
    }

    void land() {
        for (const auto& [view, fragment] : in_flight_) store(b_, view, fragment);
        in_flight_.clear();
    }

    // In step i, the tiles of step i + stages - 1 go to the stage that step i - 1 has read. One
    // barrier a step both frees that stage and publishes the next.
    //
    // With async copies there are registers to spare, and each slice is loaded while the one before
    // it is multiplied, across the barrier too.
    Registers sum_through_stages(Sums& sums) {
        stages_ = {make_stages(0), make_stages(1)};
        const bool async = b_.device().has(MessageKind::async_copy);
        const Index terms = fma_ ? 1 : matrix().k;
        const Index slices = tiling_.k / terms;
        const auto slice = [&](const Expr& step, Index number) {
            return Slice{operand(0, stage(0, step), number * terms, terms),
                         operand(1, stage(1, step), number * terms, terms)};
        };
        const auto publish = [&] {
            land();
            if (async) b_.wait(tiling_.stages - 2);
            b_.barrier();
        };

        for (int step = 0; step < tiling_.stages - 1; ++step) {
            fetch(step);
            land();
        }
        publish();
        Slice next = async ? slice(0, 0) : Slice{};
        std::vector<std::pair<Variable, Value*>> carried;
        for (Registers& registers : next) {
            for (Value& value : registers) carried.emplace_back(b_.variable(value), &value);
        }

        Registers result = sums.loop(tiling_.steps, tiling_.run / tiling_.k, [&](const Expr& step) {
            for (const auto& [variable, value] : carried) *value = b_.read(variable);
            for (Index number = 0; number < slices; ++number) {
                const bool last = number == slices - 1;
                const Slice now = async ? next : slice(step, number);
                const auto look_ahead = [&](const Slice& loaded) {
                    for (const int side : {0, 1})
                        std::ranges::copy(loaded.at(side), next.at(side).begin());
                };
                if (async && !last) look_ahead(slice(step, number + 1));
                if (number == 0) fetch(step + (tiling_.stages - 1));
                if (async && last) {
                    publish();
                    look_ahead(slice(step + 1, 0));
                }
                multiply(now, terms, sums);
            }
            if (!async) publish();
            for (const auto& [variable, value] : carried) b_.assign(variable, *value);
        });
        if (async) b_.wait(0);
        return result;
    }

    // A few rows of each team at a time, so that the epilogue's operands need few registers.
    void finish(const Registers& sums) {
        const Shape shape{fma_ ? vector_length : matrix().m, tiling_.team[1]};
        const Layout layout = fma_ ? Layout::dense({shape[0], shape[1]})
                                   : operand_layout(b_.device(), Consumer::c, shape);
        const Index parts = tiling_.team[0] / shape[0];
        const Index slots = std::ssize(sums) / parts;
        const std::optional<View> exchange = exchange_tile();
        for (Index part = 0; part < parts; ++part) {
            const auto first = sums.begin() + part * slots;
            const Fragment rows{scope(), layout, f32, {first, first + slots}};
            if (!exchange) {
                const Point point{within_group(0, tile_row() + part * shape[0]),
                                  within_group(1, tile_column())};
                product_.finish(b_, result(point, shape), rows);
                continue;
            }
            b_.barrier();
            store(b_, exchange->part({team_[0] * shape[0], team_[1] * shape[1]}, shape), rows);
            b_.barrier();
            const Expr row =
                tile_row() / shape[0] * tiling_.team[0] + part * shape[0] + tile_row() % shape[0];
            const View view = result({row, tile_column()}, exchange->shape);
            product_.finish(b_, view, load(b_, *exchange, filled(b_, view, 0.0F).alike()));
        }
    }

    View result(const Point& point, Shape shape) {
        return product_.c.view(b_, batch_ * tiling_.chunks + chunk_,
                               {origin_[0] + point[0], origin_[1] + point[1]}, shape);
    }

    // mma.sync leaves a lane two adjacent sums. To store whole vectors, the teams exchange their
    // rows in the memory of the stages, if it is large enough.
    [[nodiscard]] std::optional<View> exchange_tile() const {
        if (fma_ || matrix().kind != MatrixInstruction::Kind::mma_sync) return std::nullopt;
        const Shape shape{tiling_.teams[0] * matrix().m, tiling_.size(1)};
        const Index pitch = shape[1] + 8;  // Four rows of pairs hit all the banks.
        Array memory = stages_[0].buffer;
        const Index bytes = tiling_.stages * tiling_.k * (tiling_.size(0) + tiling_.size(1)) *
                            bytes_of(memory.type);
        if (shape[0] * pitch * bytes_of(f32) > bytes) return std::nullopt;
        memory.type = f32;
        return View{"sums",
                    memory,
                    Layout::strided({shape[0], shape[1]}, {pitch, 1}),
                    shape,
                    {tile_row(), tile_column()}};
    }

    Builder& b_;
    const Product& product_;
    const Tiling& tiling_;
    bool fma_;
    Expr batch_;
    Expr chunk_;
    Point origin_;  // Of the group's tile in c.
    Point team_;    // Which of the group's teams this is.
    std::array<View, 2> stages_;
    std::vector<std::pair<View, Fragment>> in_flight_;
};

}  // namespace

Kernel tiled_kernel(const Target& target, std::string name, const Product& product,
                    const Tiling& tiling) {
    const Shape tiles{ceil_div(product.m(), tiling.size(0)), ceil_div(product.n(), tiling.size(1))};
    const int team_lanes = tiling.kind == Kind::fma ? 1 : target.device.sub_group_size;
    Builder b(target, std::move(name), product.batches * tiling.chunks * tiles[0] * tiles[1],
              static_cast<int>(tiling.teams[0] * tiling.teams[1]) * team_lanes);
    TiledKernel(b, product, tiling, tiles).generate();
    return b.finish();
}

}  // namespace lanewise::gpu
