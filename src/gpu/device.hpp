#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/integers.hpp"
#include "lanewise/layout.hpp"

// What a GPU can do, as data. The planner chooses from these tables, and the simulator judges by
// them.
namespace lanewise::gpu {

enum class Operation : std::uint8_t { load, store, prefetch, atomic_add };
enum class Space : std::uint8_t { global, shared };

// How a message maps memory to lanes. Each lane has `count` registers of `unit` bytes; a register
// holds its bytes in its low bits, and a load clears the others. L is the size of a sub-group.
enum class MessageKind : std::uint8_t {
    // One unit at each lane's own offset. Only this kind adds atomically, to an f32.
    scattered,
    // `count` adjacent units at each lane's own offset.
    vector,
    // Intel's block read and write. The sub-group has one offset and one mask, and register i of
    // lane l is unit i L + l.
    block_1d,
    // Intel's 2-D block messages: see Block. The sub-group has one surface, and no mask.
    block_2d,
    // NVIDIA's ldmatrix, of `count` 8x8 matrices of 16-bit elements. Lane 8 i + r gives the offset
    // of row r of matrix i. Register i of lane l gets elements 2 (l % 4) and the next of row l / 4,
    // or if the message is transposed, of column l / 4. It has no mask.
    matrix_rows,
    // NVIDIA's cp.async: like a vector load, but it lands in shared memory. See Op::wait.
    async_copy,
};

// The shape of a 2-D block message, in elements of `element` bytes. It moves `array` blocks that
// lie side by side, and all registers of one block come before those of the next.
struct Block {
    enum class Form : std::uint8_t {
        plain,       // The width is L. Register i of lane l is row i of column l.
        packed,      // VNNI: the same, but a register has rows 2 i and 2 i + 1, of 16 bits each.
        transposed,  // The height is L. Register i of lane l is column i of row l.
    };

    Form form = Form::plain;
    int element = 0;
    int width = 0;
    int height = 0;
    int array = 1;

    bool operator==(const Block&) const = default;
};

// One message that a device has.
struct MessageType {
    MessageKind kind = MessageKind::scattered;
    Operation operation = Operation::load;
    Space space = Space::global;  // Of an async copy, that of its source.
    int unit = 4;
    int count = 1;
    bool transposed = false;  // For matrix_rows.
    Block block{};            // For block_2d.

    // In bytes, of each address: of both in an async copy, and of a 2-D block's surface.
    int alignment = 4;

    // Such as "vector load 4x4 B" or "2-D block load packed 32x16x2 of 2 B".
    [[nodiscard]] std::string to_string() const;

    bool operator==(const MessageType&) const = default;
};

// What the surface of a 2-D block message must keep to, in bytes. Its width is at most its pitch.
struct SurfaceRules {
    Index least_width = 64;
    Index width_multiple = 4;  // Also of the block's first column.
    Index pitch_multiple = 16;
    Index limit = Index{1} << 24;  // Of the width and the pitch, and in rows of the height.
};

// D = A B + C over a sub-group, where A is m x k, B is k x n, and C and D are f32. A and B are both
// f16 or both bf16.
//
// A register layout sends each element of a tile to `slot * L + lane`. A lane's slots fill its
// registers in order, from the low bits.
struct MatrixInstruction {
    enum class Kind : std::uint8_t { mma_sync, dpas };

    Kind kind = Kind::mma_sync;
    int m = 0;
    int n = 0;
    int k = 0;
    Layout a{};
    Layout b{};
    Layout c{};
    int a_unit = 4;  // The bytes of a register of A. Those of B and C have 4.
};

struct Table {
    enum class Language : std::uint8_t { opencl, cuda };

    std::string name;
    Language language = Language::opencl;

    // A power of two; 1 where there are no sub-groups. Otherwise lanes can shuffle.
    int sub_group_size = 1;

    // A runtime may lower these two to what its device has.
    int max_group_size = 256;
    Index shared_bytes = 32768;

    int registers = 128;     // The 32-bit registers of a lane, before it spills.
    int compute_units = 32;  // Nominal: schedules try to make so many work-groups or more.

    std::vector<MessageType> messages{};
    SurfaceRules surface{};
    std::optional<MatrixInstruction> matrix{};

    [[nodiscard]] bool has(MessageKind kind) const;
};

// opencl, opencl-subgroups, xe-hpg, xe-hpc, xe-hpc-builtins, sm_80 and sm_90.
//
// xe-hpc has the 2-D blocks of cl_intel_subgroup_2d_block_io. xe-hpc-builtins is the same GPU under
// a driver from before that extension, whose compiler knows four 2-D loads and nothing else.
std::span<const Table> device_tables();

// Null if there is none.
const Table* find_device_table(std::string_view name);

}  // namespace lanewise::gpu
