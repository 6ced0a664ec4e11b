#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "gpu/host.hpp"
#include "support/random_layout.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

using gpu::Access;
using gpu::Builder;
using gpu::Consumer;
using gpu::Expr;
using gpu::Fragment;
using gpu::MessageKind;
using gpu::Operation;
using gpu::Scope;
using gpu::View;

// A random access to a tensor of (planes, rows, columns). Each work-group has a tile of its own.
struct Case {
    Tensor tensor;
    gpu::Shape shape{};
    gpu::Shape origin{};
    gpu::Shape tiles{};
    Index row_step = 1;
    bool flattens = false;  // Whether the tile's rows run on from one plane to the next.
    Index masked_from = 0;  // The first column that a further mask hides.
    Operation operation = Operation::load;
    Access access;
    int lanes = 1;
    Index alignment = 64;
    bool through_shared = false;

    Case(Random& random, const gpu::Table& device) {
        const bool tidy = random.chance(0.7);
        const auto size = [&](Index most) {
            return tidy ? 16 << random.between(0, most / 32) : random.between(1, most);
        };
        shape = {size(32), size(64)};
        const bool wide = random.chance(0.2);
        if (wide) shape = {random.between(1, 4), 256};
        tiles = {random.between(1, 2), random.between(1, 2)};
        Dims sizes{2, 0, 0};
        for (const int dim : {0, 1}) {
            const Index unit = random.pick<Index>({1, 2, 8, 8, 32});
            origin.at(dim) = random.chance(0.6) ? 0 : random.between(-2, 2) * unit;
            sizes[dim + 1] =
                std::max(shape.at(dim) * tiles.at(dim) - random.between(-1, 2) * unit, unit);
        }
        // The widest messages need everything to be just so.
        const bool ideal = tidy && random.chance(wide ? 0.8 : 0.3);
        if (ideal) std::tie(origin[1], sizes[2]) = std::pair(0, shape[1] * tiles[1]);
        tensor.type = random.pick({bf16, bf16, f16, f32, f32, u8, s64});
        const Index pitch = round_up(sizes[2], random.pick<Index>({1, 8, 32}));
        tensor.layout = Layout::strided(sizes, {pitch * sizes[1], pitch, 1});
        if (!ideal && random.chance(0.3)) tensor.layout = Layout::ordered(sizes, {0, 2, 1});
        if (!ideal && random.chance(0.25)) tensor.layout = random_layout(random, sizes);
        if (ideal && !wide && random.chance(0.4)) {
            origin[0] = 0;
            tensor.layout = Layout::ordered({2, round_up(sizes[1], 32), sizes[2]}, {0, 2, 1});
        }
        row_step = random.chance(0.15) ? 2 : 1;
        flattens = random.chance(0.2);
        masked_from = !ideal && random.chance(0.2) ? random.between(0, sizes[2]) : sizes[2];
        alignment = ideal ? 64 : random.pick<Index>({64, 64, 64, 8, 1});

        operation =
            random.pick({Operation::load, Operation::load, Operation::load, Operation::store,
                         Operation::store, Operation::prefetch, Operation::atomic_add});
        if (operation == Operation::atomic_add) tensor.type = f32;
        access.scope = shape[0] * shape[1] <= 128 ? Scope::lane
                                                  : random.pick({Scope::sub_group, Scope::group});
        if (device.sub_group_size == 1 && access.scope == Scope::sub_group)
            access.scope = Scope::group;
        access.zero_fill = random.chance(0.8);
        access.adjacent_rows = random.chance(0.1) ? 2 : 1;
        if (device.matrix && shape[0] % 16 == 0 && shape[1] % 16 == 0 && random.chance(0.5)) {
            access = {Scope::sub_group, random.pick({Consumer::a, Consumer::b, Consumer::c})};
        }
        lanes = access.scope == Scope::group ? 64 : device.sub_group_size;
        through_shared = operation == Operation::load && tidy && random.chance(0.3);
    }

    [[nodiscard]] Index groups() const { return tiles[0] * tiles[1]; }

    // For numbers and for expressions.
    template <class Number>
    [[nodiscard]] std::vector<Number> index(const Number& group, const Number& row,
                                            const Number& column) const {
        const Number down =
            (group / tiles[1] * shape[0] + row) * row_step + (flattens ? 0 : origin[0]);
        const Number across = group % tiles[1] * shape[1] + column + origin[1];
        if (flattens) return {down / tensor.size(1), down % tensor.size(1), across};
        return {1, down, across};
    }

    // The element's position in the tensor's row-major order, if it is inside.
    [[nodiscard]] std::optional<Index> position(Index group, Index row, Index column) const {
        const Dims at = index(group, row, column);
        for (int dim = 0; dim < 3; ++dim) {
            if (at[dim] < 0 || at[dim] >= tensor.size(dim)) return std::nullopt;
        }
        if (at[2] >= masked_from) return std::nullopt;
        return (at[0] * tensor.size(1) + at[1]) * tensor.size(2) + at[2];
    }

    [[nodiscard]] View view(Builder& b) const {
        const std::vector<Expr> at = index<Expr>(b.group(), gpu::tile_row(), gpu::tile_column());
        return {
            "tile", b.argument(Role::src, tensor), tensor.layout, shape, at, at[2] < masked_from};
    }
};

// Loads by way of swizzled shared memory, which lies either way round.
Fragment load_through_shared(Builder& b, const View& view, const Access& access, Random& random) {
    const Dims shape{view.shape[0], view.shape[1]};
    View staged{.name = "stage",
                .buffer = b.shared(view.buffer.type, round_up(shape[0] * shape[1], 64)),
                .layout = Layout::ordered(shape, random.chance(0.6) ? Dims{0, 1} : Dims{1, 0}),
                .shape = view.shape,
                .index = {gpu::tile_row(), gpu::tile_column()}};
    if (random.chance(0.6)) staged.swizzle = {8, 4, 64};
    if (copy_async(b, view, staged)) {
        b.commit();
        b.wait(0);
    } else {
        store(b, staged, load(b, view));
    }
    b.barrier();
    return load(b, staged, access);
}

// A message without its size.
std::string family_of(const gpu::MessageType& type) {
    return gpu::MessageType{type.kind, type.operation, {}, 4, 1, type.transposed, {type.block.form}}
        .to_string();
}

// Runs one access. The registers of all lanes are written to dst, or read from `other`, slot by
// slot.
void check(const gpu::Table& device, Random& random, std::set<std::string>& unsent) {
    const Case given(random, device);
    const DataType type = given.tensor.type;
    const bool writes =
        given.operation == Operation::store || given.operation == Operation::atomic_add;
    Builder b({device, given.alignment}, "access", given.groups(), given.lanes);
    const View view = given.view(b);
    const gpu::AccessPlan plan = plan_access(b, view, given.operation, given.access);
    SCOPED_TRACE(given.tensor.to_string() + "\n" + plan.to_string(type));

    Host host;
    const auto numbers = [&](const Dims& shape) {
        Array array = Array::filled(shape, 0);
        for (double& value : array.values) value = static_cast<double>(random.between(1, 250));
        return array;
    };
    const Array before = numbers(given.tensor.shape());
    host.add(Role::src, given.tensor, before);

    Fragment fragment{given.access.scope, plan.layout, type, std::vector<gpu::Value>(plan.slots)};
    const Expr owner = given.access.scope == Scope::lane ? b.thread() < 1 : 1;
    Array registers;
    const auto all_slots = [&] {
        const Index slots = std::ssize(fragment.values);
        const Tensor all = Tensor::dense(type, {given.groups(), slots * plan.lanes});
        host.add(Role::other, all, registers = numbers(all.shape()));
        const Expr place = gpu::tile_column() * plan.lanes + b.thread() % plan.lanes;
        return host.view(b, Role::other).mapped({b.group(), place}, {1, slots});
    };
    if (given.through_shared) fragment = load_through_shared(b, view, given.access, random);
    b.when(owner, [&] {
        if (given.operation == Operation::prefetch) return prefetch(b, view, given.access);
        if (writes) {
            const Access in_order{.scope = Scope::lane, .layout = Layout::dense({1, plan.slots})};
            fragment.values = load(b, all_slots(), in_order).values;
            return given.operation == Operation::store ? store(b, view, fragment)
                                                       : atomic_add(b, view, fragment);
        }
        if (!given.through_shared) fragment = load(b, view, given.access);
        for (int slot = 0; slot < std::ssize(fragment.values) && !given.access.zero_fill; ++slot) {
            gpu::Value& value = fragment.values[slot];
            value = b.select(b.value(is_inside(b, view, fragment, slot)), value,
                             gpu::Value::from_bits(0));
        }
        store(
            b, all_slots(),
            {Scope::lane, Layout::dense({1, std::ssize(fragment.values)}), type, fragment.values});
    });

    // How often each byte is touched, less how often it should be.
    const Layout::Range reach = given.tensor.layout.reach();
    const Index element = bytes_of(type);
    std::vector<int> excess((reach.end - reach.begin) * element);
    gpu::Simulation simulation = host.simulation();
    simulation.observe = [&](const gpu::Parameter& parameter, Operation, Interval bytes) {
        for (Index at = bytes.begin; at < bytes.end && parameter.role == Role::src; ++at)
            ++excess[at - reach.begin * element];
    };
    const gpu::Kernel kernel = b.finish();
    ASSERT_NO_THROW(simulate(kernel, device, simulation));
    for (const gpu::Message& message : kernel.messages) unsent.erase(family_of(message.type));

    const std::vector<Index> offsets = element_offsets(given.tensor.layout);
    const Array after = host.read(Role::src);
    if (given.operation == Operation::load) registers = host.read(Role::other);
    for (Index i = 0; i < given.groups() * given.shape[0] * given.shape[1]; ++i) {
        const Dims at = index_at({given.groups(), given.shape[0], given.shape[1]}, i);
        const auto position = given.position(at[0], at[1], at[2]);
        for (Index byte = 0; position && byte < bytes_of(type); ++byte) {
            --excess[(offsets[*position] - reach.begin) * element + byte];
        }
        if (given.operation == Operation::prefetch ||
            !(position || (given.access.zero_fill && !writes)))
            continue;
        const double held =
            registers.at({at[0], fragment.layout.offset_of(std::span(at).subspan(1))});
        const double added = given.operation == Operation::atomic_add ? before[*position] : 0;
        ASSERT_EQ(held + added, position ? after[*position] : 0) << "at " << to_string(at);
    }
    ASSERT_EQ(std::ranges::count(excess, 0), std::ssize(excess));
}

// It goes on until the table's every family of messages has been sent.
TEST(Planner, RandomAccessesCoverEachElementOnceAndSayWhereItLands) {
    const Seeds seeds = test_seeds(200);
    for (const gpu::Table& device : gpu::device_tables()) {
        std::set<std::string> unsent;
        for (const gpu::MessageType& type : device.messages) {
            if (!seeds.single) unsent.insert(family_of(type));
        }
        for (auto seed = seeds.begin; seed < seeds.end || !unsent.empty(); ++seed) {
            ASSERT_LT(seed, seeds.end + 1000) << device.name << " never sent " << *unsent.begin();
            SCOPED_TRACE(device.name + ", LANEWISE_TEST_SEED=" + std::to_string(seed));
            Random random(seed);
            ASSERT_NO_FATAL_FAILURE(check(device, random, unsent));
        }
    }
}

// The plan for a sub-group's 32x32 tile at a run-time place in a bf16 matrix.
std::string plan_of(const char* device, const Layout& layout, const Access& access,
                    Index alignment = 64) {
    Builder b({table(device), alignment}, "plan", 64, table(device).sub_group_size);
    const View view{
        "matrix",
        b.argument(Role::src, {bf16, layout}),
        layout,
        {32, 32},
        {b.group() / 8 * 32 + gpu::tile_row(), b.group() % 8 * 32 + gpu::tile_column()}};
    return plan_access(b, view, Operation::load, access).to_string(bf16);
}

void expect_lines(const std::string& plan, std::initializer_list<const char*> parts) {
    for (const char* part : parts)
        EXPECT_NE(plan.find(part), std::string::npos) << part << " is not in\n" << plan;
}

TEST(Planner, TakesThe2DBlockThatItsConsumerNeeds) {
    const Layout rows = Layout::dense({250, 200});
    const Access a{Scope::sub_group, Consumer::a};
    const Access b{Scope::sub_group, Consumer::b};
    expect_lines(plan_of("xe-hpc", rows, a),
                 {"1 times 2-D block load plain 32x16x2", "128 B in each of 16 lanes"});
    expect_lines(plan_of("xe-hpc", rows, b), {"1 times 2-D block load packed 32x16x2"});
    expect_lines(plan_of("xe-hpc", rows.transposed(), b),
                 {"4 times 2-D block load transposed 16x8x1"});
    expect_lines(
        plan_of("xe-hpc", rows, {.scope = Scope::sub_group, .block_height = 8, .block_width = 16}),
        {"8 times 2-D block load plain 8x16x1", "the hints ask for another shape"});
}

TEST(Planner, SaysWhyItTookNarrowerMessages) {
    const Access free{Scope::sub_group};
    expect_lines(plan_of("xe-hpc", Layout::dense({256, 260}), free),
                 {"the pitch of 520 B", "vector load 4x4 B"});
    expect_lines(plan_of("xe-hpc", Layout::dense({256, 24}), free), {"between 64 B and its pitch"});
    expect_lines(plan_of("xe-hpc", Layout::dense({256, 256}), free, 16),
                 {"surface may not be aligned to 64 B"});
    expect_lines(plan_of("sm_80", Layout::dense({256, 256}), free), {"4 times vector load 4x4 B"});
    expect_lines(plan_of("sm_80", Layout::dense({256, 260}), free),
                 {"8 times vector load 2x4 B",
                  "not vector load 4x4 B: the address may not be aligned to 16 B"});
    expect_lines(plan_of("sm_80", Layout::strided({256, 250}, {256, 1}), free),
                 {"16 times scattered load 4 B", "the mask may end inside it"});
    expect_lines(plan_of("sm_80", Layout::strided({256, 256}, {512, 2}), free),
                 {"32 times scattered load 2 B", "not adjacent in memory"});
}

TEST(Planner, LoadsABroadcastElementOnce) {
    const Layout bias = Layout::strided({250, 256}, {0, 1});
    expect_lines(plan_of("sm_80", bias,
                         {.scope = Scope::sub_group, .consumer = Consumer::c, .zero_fill = false}),
                 {"  4 times scattered load 4 B"});
}

}  // namespace
}  // namespace lanewise::test
