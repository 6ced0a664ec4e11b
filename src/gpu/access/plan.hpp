#pragma once

#include "gpu/access/view.hpp"

namespace lanewise::gpu {

// The lanes that share a tile. Its view must be the same in all of them, and they must all get
// there.
enum class Scope : std::uint8_t { lane, sub_group, group };

// The operand of Table::matrix that a tile is for. Its scope must be the sub-group, and its shape
// a multiple of the operand's. The tile's slots then hold one operand after another, row by row.
enum class Consumer : std::uint8_t { none, a, b, c };

// How a tile is to be accessed.
struct Access {
    Scope scope = Scope::group;

    // Either of these fixes the register layout. Otherwise it follows from the best messages.
    Consumer consumer = Consumer::none;
    std::optional<Layout> layout{};

    // If it follows: how many adjacent rows of memory each lane is to hold, for a transposition.
    int adjacent_rows = 1;

    Cache cache = Cache::normal;

    // Whether a load gives zeros for the elements that are not inside. If not, they are unspecified
    // and must not reach memory; a broadcast then takes fewer messages.
    bool zero_fill = true;

    // If not 0, the only height and width, array included, of 2-D blocks to consider, in elements.
    int block_height = 0;
    int block_width = 0;
};

// A Message whose operands are still expressions.
struct PlannedMessage {
    MessageType type{};
    Expr offset{};
    Expr mask = 1;
    Expr width{};
    Expr height{};
    Expr x{};
    Expr y{};
    Index pitch = 0;
    Expr shared_offset{};
    Expr shared_mask = 1;  // Whether an async copy is to write at all.

    // The slot of each element that it moves for a lane, in the order of its registers.
    std::vector<int> slots{};
};

struct AccessPlan {
    std::vector<PlannedMessage> messages;

    // Sends each element of the tile to `slot * lanes + lane`, where lanes are those of the scope.
    // It is one to one, padding included; padding is never inside.
    Layout layout;
    int lanes = 1;
    int slots = 0;

    // Slots of a load that repeat another, as (slot, other).
    std::vector<std::pair<int, int>> repeats;

    // Why each wider message was not taken.
    std::vector<std::string> rejections;

    [[nodiscard]] std::string to_string(DataType type) const;
};

// Covers a view with the fewest messages that the builder's device allows. It records nothing.
AccessPlan plan_access(const Builder& b, const View& view, Operation operation,
                       const Access& access);

// The same for async copies between two views. Where there are none, it has only rejections.
AccessPlan plan_copy(const Builder& b, const View& from, const View& to, const Access& access);

// The dimension of the tile along which its elements lie closest in memory.
int memory_axis(const View& view);

// The register layout of a tile for an operand of the device's matrix instruction.
Layout operand_layout(const Table& device, Consumer consumer, Shape shape);

int lanes_of(const Builder& b, Scope scope);

// The element of the tile that a slot of this lane holds.
Point point_of(const Builder& b, const Layout& layout, Scope scope, int slot);

}  // namespace lanewise::gpu
