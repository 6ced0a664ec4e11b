#include <bit>

#include "gpu/kernels/gemm/schedules.hpp"

namespace lanewise::gpu {
namespace {

constexpr Index run_terms = 64;
constexpr Index least_chunk_terms = 32;
constexpr Index lanes_per_unit = 2048;  // Enough to hide the latency of memory.
constexpr Index widest = 4;             // The sums of a lane.
constexpr Index most_unrolled = 9;

// What numbers a sum. Chunk i has terms i, i + chunks and so on, so neighbouring chunks read
// neighbouring terms.
enum Digit : std::uint8_t { batch, row, column, chunk };

// The digits, from that which moves farthest in the larger factor to that which moves least.
std::array<Digit, 4> nesting(const Product& product) {
    const bool of_b = product.n() > product.m();
    const Factor& factor = of_b ? *product.b : product.a;
    const auto offset = [&](int digit) {
        const auto one_at = [&](Digit wanted) { return Expr(digit == wanted ? 1 : 0); };
        const Point point =
            of_b ? Point{one_at(chunk), one_at(column)} : Point{one_at(row), one_at(chunk)};
        const View view{.layout = factor.tensor.layout,
                        .index = factor.place(one_at(batch), point[0], point[1]).index};
        return static_cast<std::uint64_t>(view.offset().constant());
    };
    std::array order{batch, row, column, chunk};
    std::array<std::uint64_t, 4> distances{};
    for (const Digit digit : order) {
        const std::uint64_t step = offset(digit) - offset(-1);
        distances.at(digit) = std::min(step, 0 - step) - 1;  // A broadcast comes first.
    }
    std::ranges::sort(order, std::greater{},
                      [&](Digit digit) { return std::pair(distances.at(digit), -digit); });
    return order;
}

}  // namespace

Index dot_chunks(const Table& device, const Product& product) {
    const Index sums = product.batches * product.m() * product.n();
    const Index wanted =
        product.independent_rows ? 1 : device.compute_units * lanes_per_unit / sums;
    const Index busy = std::max<Index>(std::min(wanted, product.k() / least_chunk_terms), 1);
    return std::max(static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(busy))),
                    ceil_div(product.k(), run_terms * Sums::most_runs));
}

Kernel dots_kernel(const Target& target, std::string name, const Product& product, Index chunks) {
    const std::array sizes{product.batches, product.m(), product.n(), chunks};
    const Index count = sizes[batch] * sizes[row] * sizes[column] * chunks;
    const int lanes = std::min(target.device.max_group_size, 128);
    const Index width = count >= widest * lanes * target.device.compute_units ? widest : 1;
    const Shape tile{1, lanes * width};
    Builder b(target, std::move(name), ceil_div(count, tile[1]), lanes);

    const Expr position = b.group() * tile[1] + tile_column();
    const std::array<Digit, 4> order = nesting(product);
    Dims shape;
    for (const Digit digit : order) shape.push_back(sizes.at(digit));
    const std::vector<Expr> digits = unflatten(position, shape);
    std::array<Expr, 4> at;
    for (std::size_t i = 0; i < order.size(); ++i) at.at(order.at(i)) = digits[i];
    const auto view = [&](const Factor& factor, const Expr& matrix, const Point& point) {
        View made = factor.view(b, matrix, point, tile);
        made.mask = made.mask && position < count;
        return made;
    };

    const Index terms = ceil_div(product.k(), chunks);
    const Index unrolled = terms <= most_unrolled ? std::max<Index>(terms, 1) : 4;
    const Index steps = ceil_div(terms, unrolled);
    const Access access{.layout =
                            Layout::from_pieces({1, tile[1]}, {{}, {{lanes, 1}, {width, lanes}}})};
    Sums sums(b, width);
    const std::vector<Value> result = sums.loop(steps, run_terms / unrolled, [&](const Expr& step) {
        const std::span<Value> values = sums.values();
        for (Index i = 0; i < unrolled; ++i) {
            const Expr k = (step * unrolled + i) * chunks + at[chunk];
            const auto read = [&](const Factor& factor, const Point& point) {
                return convert(b, load(b, view(factor, at[batch], point), access), f32).values;
            };
            const std::vector<Value> x = read(product.a, {at[row], k});
            const std::vector<Value> y = product.b ? read(*product.b, {k, at[column]}) : x;
            for (Index slot = 0; slot < width; ++slot) {
                values[slot] =
                    product.b ? b.fma(x[slot], y[slot], values[slot]) : values[slot] + x[slot];
            }
        }
    });
    product.finish(b, view(product.c, at[batch] * chunks + at[chunk], {at[row], at[column]}),
                   {Scope::group, *access.layout, f32, result});
    return b.finish();
}

}  // namespace lanewise::gpu
