#include "core/fail.hpp"
#include "gpu/access/covers.hpp"

namespace lanewise::gpu {
namespace {

// Where one slot's element lies.
struct Entry {
    std::uint64_t family =
        0;  // The same for slots with one mask whose offsets differ by constants.
    Expr offset;
    Expr mask;
    int slot = 0;
};

bool follows(const Entry& first, const Entry& other, Index distance) {
    return first.family == other.family && other.offset == first.offset + distance &&
           first.mask == other.mask;
}

// The message that moves the first of the entries, and as many after it as it holds.
std::optional<PlannedMessage> message_for(Request& request, std::span<const Entry> entries,
                                          const MessageType& type) {
    const bool is_block = type.kind == MessageKind::block_1d;
    const Index element = request.element;
    const Expr& lane = request.b.lane();
    const Entry& first = entries.front();
    PlannedMessage message{type, first.offset, first.mask};
    if (is_block) {
        message.offset = recombine(first.offset) - lane * type.unit;
        if (message.offset.depends_on(lane)) {
            return request.reject(type, "the lanes' elements are not adjacent in memory");
        }
        if (first.mask.depends_on(lane)) return request.reject(type, "the mask differs by lane");
    }
    const Index unit_step = Index{type.unit} * (is_block ? request.b.device().sub_group_size : 1);
    for (Index i = 0; i < bytes_of(type) / element; ++i) {
        const Index distance = i * element / type.unit * unit_step + i * element % type.unit;
        if (i >= std::ssize(entries) || !follows(first, entries[i], distance)) {
            return request.reject(type, "a lane has too few adjacent elements with one mask");
        }
        message.slots.push_back(entries[i].slot);
    }
    if (!request.is_aligned(message.offset, type.alignment)) {
        return request.reject(type, text("the address may not be aligned to {} B", type.alignment));
    }
    return message;
}

bool is_usable(const Request& request, const MessageType& type) {
    if (type.kind == MessageKind::block_1d) {
        return request.access.scope != Scope::lane && type.unit % request.element == 0;
    }
    return (type.kind == MessageKind::vector || type.kind == MessageKind::scattered) &&
           bytes_of(type) % request.element == 0;
}

}  // namespace

Messages cover_with_runs(Request& request, std::span<const Point> points,
                         std::vector<std::pair<int, int>>& repeats) {
    std::vector<Entry> all;
    for (int slot = 0; slot < std::ssize(points); ++slot) {
        const Expr mask = request.mask_at(points[slot]);
        if (mask.is(0)) continue;
        const Expr offset = at(request.offset, points[slot]);
        all.push_back({(offset - offset.constant()).hash() * 3 + mask.hash(), offset, mask, slot});
    }
    std::ranges::sort(all, {}, [](const Entry& entry) {
        return std::tuple(entry.family, entry.offset.constant(), entry.slot);
    });

    const bool reads =
        request.operation == Operation::load || request.operation == Operation::prefetch;
    std::vector<Entry> entries;
    for (Entry& entry : all) {
        if (reads && !entries.empty() && follows(entries.back(), entry, 0)) {
            repeats.emplace_back(entry.slot, entries.back().slot);
        } else {
            entries.push_back(std::move(entry));
        }
    }

    Messages messages;
    for (std::span<const Entry> rest = entries; !rest.empty();) {
        std::optional<PlannedMessage> message;
        for (const MessageType& type : request.types) {
            if (!message && is_usable(request, type)) message = message_for(request, rest, type);
        }
        expect(message.has_value(), "the device has no message for an access");
        rest = rest.subspan(message->slots.size());
        messages.push_back(std::move(*message));
    }
    std::ranges::sort(messages, {}, [](const PlannedMessage& each) { return each.slots.front(); });
    return messages;
}

}  // namespace lanewise::gpu
