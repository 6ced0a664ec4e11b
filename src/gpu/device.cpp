#include "gpu/device.hpp"

#include "core/text.hpp"

namespace lanewise::gpu {
namespace {

using Form = Block::Form;
using Kind = MessageKind;
using Pieces = std::vector<Layout::Piece>;

constexpr int surface_alignment = 64;

// What every device has. OpenCL's vectors need only the alignment of their units.
Table with_lane_messages(Table device) {
    const bool natural = device.language == Table::Language::cuda;
    const auto add = [&](Kind kind, Operation operation, Space space, int unit, int count) {
        device.messages.push_back(
            {kind, operation, space, unit, count, false, {}, natural ? unit * count : unit});
    };
    const auto add_widths = [&](Operation operation, Space space) {
        for (const int count : {4, 2}) add(Kind::vector, operation, space, 4, count);
        for (const int unit : {4, 2, 1}) add(Kind::scattered, operation, space, unit, 1);
    };
    for (const Space space : {Space::global, Space::shared}) {
        add_widths(Operation::load, space);
        add_widths(Operation::store, space);
        add(Kind::scattered, Operation::atomic_add, space, 4, 1);
    }
    add_widths(Operation::prefetch, Space::global);
    return device;
}

// From cl_intel_subgroups, cl_intel_subgroups_short and cl_intel_subgroup_local_block_io.
void add_1d_blocks(Table& device, Space space, std::initializer_list<int> units) {
    for (const Operation operation : {Operation::load, Operation::store}) {
        const int alignment = operation == Operation::load && space == Space::global ? 4 : 16;
        for (const int unit : units) {
            for (const int count : {8, 4, 2, 1}) {
                device.messages.push_back(
                    {Kind::block_1d, operation, space, unit, count, false, {}, alignment});
            }
        }
    }
}

void add_2d_block(Table& device, Operation operation, const Block& block) {
    const int unit = block.form == Form::plain ? block.element : 4;
    const int bytes = block.element * block.width * block.height * block.array;
    device.messages.push_back({Kind::block_2d, operation, Space::global, unit,
                               bytes / unit / device.sub_group_size, false, block,
                               surface_alignment});
}

Layout fragment(Index rows, Index columns, const Pieces& row, const Pieces& column) {
    return Layout::from_pieces({rows, columns}, {row, column});
}

// From cl_intel_subgroup_matrix_multiply_accumulate. A lane has a column of B and of C, and as many
// adjacent columns of A as make 16.
MatrixInstruction dpas(int lanes) {
    const int columns = 16 / lanes;
    return {.kind = MatrixInstruction::Kind::dpas,
            .m = 8,
            .n = lanes,
            .k = 16,
            .a = fragment(8, 16, {{8, 16}}, {{lanes, 1}, {columns, lanes}}),
            .b = fragment(16, lanes, {{16, lanes}}, {{lanes, 1}}),
            .c = fragment(8, lanes, {{8, lanes}}, {{lanes, 1}}),
            .a_unit = 2 * columns};
}

// PTX's m16n8k16. Each operand is made of 8x8 matrices, of which lane l has two adjacent elements.
MatrixInstruction mma_sync() {
    const Pieces rows{{2, 64}, {8, 4}};
    return {.kind = MatrixInstruction::Kind::mma_sync,
            .m = 16,
            .n = 8,
            .k = 16,
            .a = fragment(16, 16, rows, {{2, 128}, {4, 1}, {2, 32}}),
            .b = fragment(16, 8, {{2, 64}, {4, 1}, {2, 32}}, {{8, 4}}),
            .c = fragment(16, 8, rows, {{4, 1}, {2, 32}})};
}

Table opencl_with_sub_groups() {
    Table device = with_lane_messages({.name = "opencl-subgroups", .sub_group_size = 16});
    add_1d_blocks(device, Space::global, {4});
    return device;
}

Table xe(Table device) {
    device = with_lane_messages(std::move(device));
    for (const Space space : {Space::global, Space::shared}) add_1d_blocks(device, space, {4, 2});
    device.matrix = dpas(device.sub_group_size);
    return device;
}

Table xe_hpg() {
    return xe({.name = "xe-hpg",
               .sub_group_size = 8,
               .max_group_size = 512,
               .shared_bytes = 65536,
               .registers = 256});
}

Table xe_hpc_without_blocks(const char* name) {
    return xe({.name = name,
               .sub_group_size = 16,
               .max_group_size = 512,
               .shared_bytes = 131072,
               .registers = 256,
               .compute_units = 64});
}

// The shapes of cl_intel_subgroup_2d_block_io in which a lane has one column, or one row, of 16 or
// 32 bits.
Table xe_hpc() {
    Table device = xe_hpc_without_blocks("xe-hpc");
    for (const int height : {32, 16, 8, 4, 2, 1}) {
        for (const auto& [element, array] : {std::pair{2, 2}, {2, 1}, {4, 1}}) {
            if (element == 2 && height >= 16) {
                add_2d_block(device, Operation::load, {Form::packed, 2, 16, height, array});
            }
            const Block plain{Form::plain, element, 16, height, array};
            add_2d_block(device, Operation::load, plain);
            add_2d_block(device, Operation::prefetch, plain);
            if (height <= 8 && array == 1) add_2d_block(device, Operation::store, plain);
        }
    }
    add_2d_block(device, Operation::load, {Form::transposed, 4, 8, 16, 1});
    return device;
}

Table xe_hpc_builtins() {
    Table device = xe_hpc_without_blocks("xe-hpc-builtins");
    for (const Block& block :
         {Block{Form::packed, 2, 16, 16, 1}, Block{Form::plain, 2, 16, 8, 2},
          Block{Form::plain, 2, 16, 8, 1}, Block{Form::transposed, 4, 8, 16}}) {
        add_2d_block(device, Operation::load, block);
    }
    return device;
}

Table nvidia(const char* name, Index shared_kibibytes, int compute_units) {
    Table device = with_lane_messages({.name = name,
                                       .language = Table::Language::cuda,
                                       .sub_group_size = 32,
                                       .max_group_size = 1024,
                                       .shared_bytes = shared_kibibytes * 1024,
                                       .registers = 255,
                                       .compute_units = compute_units,
                                       .matrix = mma_sync()});
    for (const int count : {4, 2, 1}) {
        device.messages.push_back(
            {Kind::async_copy, Operation::load, Space::global, 4, count, false, {}, 4 * count});
        for (const bool transposed : {false, true}) {
            device.messages.push_back(
                {Kind::matrix_rows, Operation::load, Space::shared, 4, count, transposed, {}, 16});
        }
    }
    return device;
}

}  // namespace

std::string MessageType::to_string() const {
    constexpr std::array operations{"load", "store", "prefetch", "atomic add"};
    constexpr std::array forms{"plain", "packed", "transposed"};
    const char* verb = operations.at(static_cast<std::size_t>(operation));
    switch (kind) {
        case Kind::scattered: return text("scattered {} {} B", verb, unit);
        case Kind::vector: return text("vector {} {}x{} B", verb, count, unit);
        case Kind::block_1d: return text("1-D block {} {}x{} B", verb, count, unit);
        case Kind::block_2d:
            return text("2-D block {} {} {}x{}x{} of {} B", verb,
                        forms.at(static_cast<std::size_t>(block.form)), block.height, block.width,
                        block.array, block.element);
        case Kind::matrix_rows:
            return text("ldmatrix x{}{}", count, transposed ? " transposed" : "");
        case Kind::async_copy: break;
    }
    return text("async copy {} B", count * unit);
}

bool Table::has(MessageKind kind) const {
    return std::ranges::find(messages, kind, &MessageType::kind) != messages.end();
}

std::span<const Table> device_tables() {
    // Never destroyed, so that planning works while the process exits.
    static const auto* const tables = new std::array{with_lane_messages({.name = "opencl"}),
                                                     opencl_with_sub_groups(),
                                                     xe_hpg(),
                                                     xe_hpc(),
                                                     xe_hpc_builtins(),
                                                     nvidia("sm_80", 163, 108),
                                                     nvidia("sm_90", 227, 132)};
    return *tables;
}

const Table* find_device_table(std::string_view name) {
    const std::span<const Table> tables = device_tables();
    const auto found = std::ranges::find(tables, name, &Table::name);
    return found == tables.end() ? nullptr : &*found;
}

}  // namespace lanewise::gpu
