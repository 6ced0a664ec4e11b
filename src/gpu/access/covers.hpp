#pragma once

#include "gpu/access/plan.hpp"

// The planner's parts. A cover finds the messages of one family that fill a given register layout.
namespace lanewise::gpu {

using Messages = std::vector<PlannedMessage>;

// What a lane's message moves.
inline Index bytes_of(const MessageType& type) { return Index{type.unit} * type.count; }

// One access, while it is planned.
struct Request {
    Request(const Builder& builder, const View& tile, Operation wanted, const Access& how);

    const Builder& b;
    const View& view;
    const Access& access;
    Operation operation;
    Index element;  // In bytes.
    int lanes;
    int axis;  // As memory_axis gives it.
    Expr offset;
    Expr inside;

    // The device's messages for this operation and space, the widest first.
    std::vector<MessageType> types;

    std::vector<std::pair<MessageType, std::string>> rejections;

    // Notes the reason, and gives nothing.
    std::nullopt_t reject(const MessageType& type, std::string reason);

    // The point that is so far along the axis, and so far across it.
    [[nodiscard]] Point oriented(const Expr& along, const Expr& across) const {
        return axis == 1 ? Point{across, along} : Point{along, across};
    }

    // Whether a point is inside both the tile and the view.
    [[nodiscard]] Expr mask_at(const Point& point) const;

    [[nodiscard]] bool is_aligned(const Expr& address, Index alignment) const {
        return view.buffer.alignment % alignment == 0 && address.is_multiple_of(alignment);
    }

    // Why the `count` elements along the axis from a point are not one aligned run with one mask.
    // Empty if they are.
    [[nodiscard]] std::string flaw_of_run(const Point& start, Index count, Index alignment) const;
};

// Scattered, vector and 1-D block messages. It always succeeds, and adds to `repeats`.
Messages cover_with_runs(Request& request, std::span<const Point> points,
                         std::vector<std::pair<int, int>>& repeats);

// The register layout of one 2-D block, or of one matrix of ldmatrix, in a sub-group. Nothing if
// the message does not suit the access at all.
std::optional<Layout> block_layout(Request& request, const MessageType& type);

// Messages of that one type, whose block_layout is `block`. `points` has one for each slot.
std::optional<Messages> cover_with_blocks(Request& request, std::span<const Point> points,
                                          const MessageType& type, const Layout& block);

}  // namespace lanewise::gpu
