#include <map>

#include "core/text.hpp"
#include "gpu/access/covers.hpp"

namespace lanewise::gpu {
namespace {

using Form = Block::Form;
using Pieces = std::vector<Layout::Piece>;

constexpr Index matrix_size = 8;  // The rows and columns of one matrix of ldmatrix.

// A part of the tile that a sub-group holds in the layout of one block.
struct Placed {
    Point origin;
    std::vector<int> slots;
};

Point operator+(const Point& a, const Point& b) { return {a[0] + b[0], a[1] + b[1]}; }
Point operator-(const Point& a, const Point& b) { return {a[0] - b[0], a[1] - b[1]}; }

// Cuts a tile's slots into blocks, if its register layout is made of them.
std::optional<std::vector<Placed>> place(const Builder& b, std::span<const Point> points,
                                         const Layout& block) {
    const auto key = [](const Point& point) { return std::pair(point[0].hash(), point[1].hash()); };
    std::map<std::pair<std::uint64_t, std::uint64_t>, int> unplaced;
    for (int slot = 0; slot < std::ssize(points); ++slot) unplaced[key(points[slot])] = slot;
    std::vector<Point> within;
    for (int slot = 0; slot < block.elements() / b.device().sub_group_size; ++slot) {
        within.push_back(point_of(b, block, Scope::sub_group, slot));
    }
    std::vector<Placed> blocks;
    for (const Point& corner : points) {
        if (!unplaced.contains(key(corner))) continue;
        Placed placed{corner - within.front(), {}};
        if (placed.origin[0].depends_on(b.lane()) || placed.origin[1].depends_on(b.lane()))
            return {};
        for (const Point& point : within) {
            const auto found = unplaced.find(key(placed.origin + point));
            if (found == unplaced.end()) return {};
            placed.slots.push_back(found->second);
            unplaced.erase(found);
        }
        blocks.push_back(std::move(placed));
    }
    return blocks;
}

// One ldmatrix for the first of the matrices. Lane 8 i + r points to row r of matrix i.
std::optional<PlannedMessage> matrix_rows(Request& request, const MessageType& type,
                                          std::span<const Placed> matrices) {
    const Expr& lane = request.b.lane();
    Point start = matrices[0].origin + request.oriented(0, lane % matrix_size);
    bool regular = std::ssize(matrices) >= type.count;
    for (int bit = 1; regular && bit < type.count; bit *= 2) {
        const Point step = matrices[bit].origin - matrices[0].origin;
        const Expr digit = lane / (matrix_size * bit) % 2;
        start = start + Point{step[0] * digit, step[1] * digit};
        regular = bit == 1 || matrices[3].origin == matrices[1].origin + step;
    }
    if (!regular) return request.reject(type, "the tile's 8x8 matrices do not come in such groups");
    if (auto flaw = request.flaw_of_run(start, matrix_size, type.alignment); !flaw.empty()) {
        return request.reject(type, std::move(flaw));
    }
    if (!request.mask_at(start).is(1)) return request.reject(type, "it takes no mask");
    PlannedMessage message{type, at(request.offset, start)};
    for (const Placed& matrix : matrices.first(type.count)) {
        message.slots.insert(message.slots.end(), matrix.slots.begin(), matrix.slots.end());
    }
    return message;
}

// What a mask asks of a block's rows, or of its columns: that `before + i >= 0` and `i < count`.
struct Limits {
    std::optional<Expr> before;
    std::optional<Expr> count;

    // Takes a condition, if it is such a bound on `i` and has nothing of `other`.
    bool take(const Expr& condition, const Expr& i, const Expr& other) {
        const Atom& atom = *condition.terms().front().atom;
        if (atom.kind != Atom::Kind::nonnegative || !(condition == (atom.operands[0] >= 0))) {
            return false;
        }
        const Index slope = atom.operands[0].coefficient_of(i);
        const Expr rest = atom.operands[0] - i * slope;
        if (slope == 0 || rest.depends_on(i) || rest.depends_on(other)) return false;
        std::optional<Expr>& limit = slope > 0 ? before : count;
        const Expr value = rest / std::abs(slope) + (slope > 0 ? 0 : 1);
        limit = limit ? min(*limit, value) : value;
        return true;
    }
};

// The digit of the view's index that counts adjacent elements as `column` does: its value at column
// 0, and its extent.
std::optional<std::pair<Expr, Index>> column_digit(const View& view, const Point& point,
                                                   const Expr& row, const Expr& column) {
    for (int dim = 0; dim < view.layout.rank(); ++dim) {
        const auto pieces = view.layout.pieces(dim);
        if (pieces.empty() || pieces.back().stride != 1) continue;
        const Index extent = pieces.back().extent;
        const Expr index = view.index[dim];
        const Expr start = at(pieces.size() == 1 ? index : index % extent, point) - column;
        if (!start.depends_on(column) && !start.depends_on(row)) return {{start, extent}};
    }
    return std::nullopt;
}

// Why a 2-D block message breaks the device's rules. Empty if it keeps them. Its x is still in
// bytes.
std::string flaw_of_surface(const Request& request, const PlannedMessage& message) {
    const SurfaceRules& rules = request.b.device().surface;
    if (message.pitch <= 0 || message.pitch > rules.limit ||
        message.pitch % rules.pitch_multiple != 0) {
        return text("the pitch of {} B is not a multiple of {} from there to {}", message.pitch,
                    rules.pitch_multiple, rules.limit);
    }
    if (message.width.lowest() < rules.least_width || message.width.highest() > message.pitch) {
        return text("the surface's width must lie between {} B and its pitch", rules.least_width);
    }
    if (!message.width.is_multiple_of(rules.width_multiple) ||
        !message.x.is_multiple_of(rules.width_multiple)) {
        return text("the surface's width and the first column must be multiples of {} B",
                    rules.width_multiple);
    }
    if (!request.is_aligned(message.offset, message.type.alignment)) {
        return text("the surface may not be aligned to {} B", message.type.alignment);
    }
    const auto is_far = [&](const Expr& each) {
        return std::max(-each.lowest(), each.highest()) > 2 * rules.limit;
    };
    if (message.height.highest() > rules.limit || is_far(message.x) || is_far(message.y)) {
        return text("the surface may have more than {} rows", rules.limit);
    }
    return {};
}

// Finds the surface whose edges are the view's bounds, so that the hardware does the masking.
std::optional<PlannedMessage> block_2d(Request& request, const MessageType& type,
                                       const Layout& block, const Placed& placed) {
    const Index height = type.block.height;
    const Expr row = Expr::variable(-3, {0, height});
    const Expr column = Expr::variable(-4, {0, block.size(request.axis)});
    const Point point = placed.origin + request.oriented(column, row);
    const Expr offset = at(request.offset, point);

    PlannedMessage message{type};
    message.slots = placed.slots;
    message.pitch = height == 1 ? request.b.device().surface.limit : offset.coefficient_of(row);
    const Expr corner = offset - row * message.pitch - column * request.element;
    const auto digit = column_digit(request.view, point, row, column);
    if (!digit || corner.depends_on(row) || corner.depends_on(column)) {
        return request.reject(type, "the block is not evenly spaced rows of adjacent elements");
    }
    const auto& [x, extent] = *digit;

    Limits rows;
    Limits columns;
    Expr present = 1;
    for (const Expr& condition : conjuncts(request.mask_at(point))) {
        if (!condition.depends_on(row) && !condition.depends_on(column)) {
            present = present && condition;
        } else if (!rows.take(condition, row, column) && !columns.take(condition, column, row)) {
            return request.reject(type, "the mask is no rectangle");
        }
    }
    if (columns.before && *columns.before != x) {
        return request.reject(type, "the mask cuts off the first columns");
    }
    Expr y = 0;
    if (rows.count) y = rows.count->highest() - *rows.count;
    if (rows.before) y = *rows.before;
    const Expr end = rows.count ? y + *rows.count : y.highest() + height;

    message.offset = corner - x * request.element - y * message.pitch;
    message.width = (columns.count ? min(x + *columns.count, extent) : extent) * request.element;
    message.height = max(end, 1);
    message.x = x * request.element;
    // A block that is wholly masked is moved off the surface.
    message.y = (y + height) * (present && end >= 1) - height;
    if (auto flaw = flaw_of_surface(request, message); !flaw.empty()) {
        return request.reject(type, std::move(flaw));
    }
    message.x = message.x / type.block.element;
    return message;
}

Layout oriented_layout(const Request& request, Index length, const Pieces& along, Index rows,
                       const Pieces& across) {
    const Layout layout = Layout::from_pieces({rows, length}, {across, along});
    return request.axis == 1 ? layout : layout.transposed();
}

}  // namespace

std::optional<Layout> block_layout(Request& request, const MessageType& type) {
    const Index lanes = request.b.device().sub_group_size;
    const Access& access = request.access;
    if (access.scope == Scope::lane) return std::nullopt;
    if (type.kind == MessageKind::matrix_rows) {
        if (request.element != 2) return std::nullopt;
        const Pieces pairs{{4, 1}, {2, lanes}};
        const Pieces singles{{matrix_size, 4}};
        return oriented_layout(request, matrix_size, type.transposed ? singles : pairs, matrix_size,
                               type.transposed ? pairs : singles);
    }
    const auto& [form, element, width, height, array] = type.block;
    const bool transposed = form == Form::transposed;
    if (transposed ? element % request.element != 0 : element != request.element)
        return std::nullopt;

    // Only B takes rows in pairs. Any other form would have to be packed again in registers.
    if (!transposed && (form == Form::packed) != (access.consumer == Consumer::b)) {
        return std::nullopt;
    }
    const Index length = Index{width} * array * element / request.element;
    if ((access.block_height != 0 && access.block_height != height) ||
        (access.block_width != 0 && access.block_width != length)) {
        return request.reject(type, "the hints ask for another shape");
    }
    const Shape shape = request.view.shape;
    if (shape[request.axis] % length != 0 || shape[1 - request.axis] % height != 0) {
        return request.reject(type, "the tile is no multiple of the block");
    }
    if (transposed)
        return oriented_layout(request, length, {{length, lanes}}, height, {{height, 1}});
    return oriented_layout(request, length, {{array, height * lanes}, {width, 1}}, height,
                           {{height, lanes}});
}

std::optional<Messages> cover_with_blocks(Request& request, std::span<const Point> points,
                                          const MessageType& type, const Layout& block) {
    const auto blocks = place(request.b, points, block);
    if (!blocks) return request.reject(type, "it gives another register layout");
    const bool is_2d = type.kind == MessageKind::block_2d;
    Messages messages;
    for (std::size_t i = 0; i < blocks->size(); i += is_2d ? 1 : type.count) {
        auto message = is_2d ? block_2d(request, type, block, (*blocks)[i])
                             : matrix_rows(request, type, std::span(*blocks).subspan(i));
        if (!message) return std::nullopt;
        messages.push_back(std::move(*message));
    }
    return messages;
}

}  // namespace lanewise::gpu
