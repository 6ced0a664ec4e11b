#include "core/fail.hpp"
#include "gpu/kernels/epilogue.hpp"
#include "gpu/kernels/padding.hpp"
#include "gpu/kernels/rows.hpp"
#include "gpu/kernels/streaming.hpp"
#include "gpu/kernels/walk.hpp"

// The kernel walks dst in the order of its memory. Where src runs another way, that walk is folded
// into a matrix whose rows are adjacent in src, and tiles of it turn in shared memory.
namespace lanewise::gpu {
namespace {

constexpr Index usual_group = 256;
constexpr Index most_slots = 16;
constexpr Index square_side = 64;

// Passes a tile through shared memory, into another register layout.
Fragment turned(Builder& b, const Fragment& tile, Shape shape, const Access& wanted) {
    // One more bank for each row puts the elements of a column into different ones.
    const Index pitch = shape[1] + std::max<Index>(4 / bytes_of(tile.type), 1);
    const View shared{.name = "turning tile",
                      .buffer = b.shared(tile.type, shape[0] * pitch),
                      .layout = Layout::strided({shape[0], shape[1]}, {pitch, 1}),
                      .shape = shape,
                      .index = {tile_row(), tile_column()}};
    store(b, shared, tile);
    b.barrier();
    return load(b, shared, wanted);
}

}  // namespace

Program compile_elementwise(const ops::Problem& problem, const Target& target) {
    const Tensor src{problem.src.type, problem.src.layout.broadcast_to(problem.dst.shape())};
    ops::require_type(problem.name, "on a GPU, src", src, number_types);
    ops::require_type(problem.name, "on a GPU, dst", problem.dst, number_types);
    const Table& table = target.device;

    const Walk walk(problem.dst.layout);
    const Index step = walk.step_of(fastest_dim(src.layout));
    const bool turns = step > 1;
    const Index columns = turns ? step : walk.size();
    const Index rows = walk.size() / columns;

    // A small tensor gets smaller tiles, so that it fills more of the device.
    const Index lanes = std::max<Index>(
        std::min({usual_group, Index{table.max_group_size}, power_above(walk.size())}),
        table.sub_group_size);
    const Index least_slots = std::min<Index>(vector_length(target, src.type, most_slots),
                                              power_above(ceil_div(walk.size(), lanes)));
    const Index slots = std::clamp(power_above(walk.size() / (4 * lanes * table.compute_units)),
                                   least_slots, most_slots);
    const Index area = lanes * slots;
    Index width = area;
    if (turns) {
        const Index side =
            std::min(square_side, Index{1} << std::bit_width(std::uint64_t(area)) / 2);
        width = std::min(std::max(side, area / power_above(rows)), power_above(columns));
    }
    const Shape shape{area / width, width};
    const Index across = ceil_div(columns, width);

    Builder b(target, "elementwise", ceil_div(rows, shape[0]) * across, static_cast<int>(lanes));
    const auto record = [&](const Expr& tile) {
        const Expr row = tile / across * shape[0] + tile_row();
        const Expr column = tile % across * width + tile_column();

        // The remainder changes nothing inside, and tells the planner that no column carries.
        const std::vector<Expr> index =
            walk.index(turns ? row * columns + column % columns : column);
        const Expr mask = row < rows && column < columns;
        const View from = view_of(b, problem.roles.src, src, shape, index, mask);
        const View to = view_of(b, problem.roles.dst, problem.dst, shape, index, mask);
        const Access suiting_dst = filled(b, to, 0.0F).alike();
        store_result(
            b, problem, to,
            turns ? turned(b, load(b, from), shape, suiting_dst) : load(b, from, suiting_dst));
    };
    if (turns || across == 1 || columns % least_slots == 0) {
        record(b.group());
    } else {
        // An end inside a vector narrows the messages of the last tile alone.
        const Index last = across - 1;
        b.when(b.group() < last, [&] { record(b.index(b.value(b.group()), {0, last})); });
        b.when(b.group() >= last, [&] { record(last); });
    }

    Program program{turns ? text("transposing: tiles of {}x{}", shape[0], shape[1])
                          : text("linear: tiles of {}", area),
                    {b.finish()}};
    zero_padding(program, target, problem.roles.dst, problem.dst);
    return program;
}

}  // namespace lanewise::gpu
