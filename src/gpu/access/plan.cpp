#include "gpu/access/plan.hpp"

#include <bit>
#include <set>

#include "core/fail.hpp"
#include "gpu/access/covers.hpp"

namespace lanewise::gpu {
namespace {

using Pieces = std::vector<Layout::Piece>;

// A register layout for `lanes` lanes, from that of an atom which `atom_lanes` of them hold. Teams
// of so many lanes take neighbouring atoms, first along the axis; further atoms take further slots.
Layout tiled(const Layout& atom, Index atom_lanes, Index lanes, Shape shape, int axis) {
    const Index teams = lanes / atom_lanes;
    Index team_stride = atom_lanes;
    Index slot_stride = atom.elements() * teams;
    std::vector<Pieces> pieces(2);
    for (const int dim : {axis, 1 - axis}) {
        const Index atoms = ceil_div(shape[dim], atom.size(dim));
        const auto enough = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(atoms)));
        const Index side_by_side = dim == axis ? std::min(teams, enough) : lanes / team_stride;
        const Index repeats = ceil_div(atoms, side_by_side);
        pieces[dim] = {{repeats, slot_stride}, {side_by_side, team_stride}};
        slot_stride *= repeats;
        team_stride *= side_by_side;
        for (const auto& [extent, stride] : atom.pieces(dim)) {
            const Index across_lanes = std::clamp<Index>(atom_lanes / stride, 1, extent);
            pieces[dim].push_back({extent / across_lanes, stride * across_lanes * teams});
            pieces[dim].push_back({across_lanes, stride});
        }
        std::erase_if(pieces[dim], [](const Layout::Piece& piece) { return piece.extent == 1; });
    }
    return Layout::from_pieces({shape[0], shape[1]}, pieces);
}

int slots_of(const Layout& layout, int lanes) {
    return static_cast<int>(layout.padded_size(0) * layout.padded_size(1) / lanes);
}

std::vector<Point> points_of(const Request& request, const Layout& layout) {
    std::vector<Point> points;
    for (int slot = 0; slot < slots_of(layout, request.lanes); ++slot) {
        points.push_back(point_of(request.b, layout, request.access.scope, slot));
    }
    return points;
}

// Why the tile cannot be cut along the axis into runs of so many elements. Empty if it can.
std::string flaw_of_runs(const Request& request, Index count, Index alignment) {
    const Shape shape = request.view.shape;
    if (shape[request.axis] % count != 0) return "the tile is no multiple of it";
    const Expr run = Expr::variable(-5, {0, shape[request.axis] / count});
    const Expr row = Expr::variable(-6, {0, shape[1 - request.axis]});
    return request.flaw_of_run(request.oriented(run * count, row), count, alignment);
}

// The layout in which each message of a type moves a run along the axis, if the view has such runs.
std::optional<Layout> run_layout(Request& request, const MessageType& type) {
    const bool is_block = type.kind == MessageKind::block_1d;
    const Index team = is_block ? request.b.device().sub_group_size : 1;
    const Index rows = request.access.adjacent_rows;
    const Index count = bytes_of(type) / request.element;
    const Shape shape = request.view.shape;
    if ((is_block ? type.unit : bytes_of(type)) % request.element != 0) return std::nullopt;
    if (is_block && request.access.scope == Scope::lane) return std::nullopt;
    if (count > 1 && count * rows * request.lanes > shape[0] * shape[1]) {
        return request.reject(type, "it would leave lanes idle");
    }
    if (auto flaw = flaw_of_runs(request, count * team, type.alignment); !flaw.empty()) {
        return request.reject(type, std::move(flaw));
    }
    const Index together = is_block ? type.unit / request.element : count;
    const Pieces along{{count / together, together * team}, {team, 1}, {together, team}};
    const Layout atom = Layout::from_pieces({rows, count * team}, {{{rows, count * team}}, along});
    return tiled(request.axis == 1 ? atom : atom.transposed(), team, request.lanes, shape,
                 request.axis);
}

// Keeps the plan with the fewest messages, and of those the first with the fewest slots.
class Choice {
public:
    explicit Choice(Request& request) : request_(request) {}

    void offer(AccessPlan plan) {
        plan.lanes = request_.lanes;
        plan.slots = slots_of(plan.layout, plan.lanes);
        const auto cost = [](const AccessPlan& each) {
            return std::pair(each.messages.size(), each.slots);
        };
        if (!best_ || cost(plan) < cost(*best_)) best_ = std::move(plan);
    }

    void offer_runs(const Layout& layout) {
        AccessPlan plan;
        plan.layout = layout;
        plan.messages = cover_with_runs(request_, points_of(request_, layout), plan.repeats);
        offer(std::move(plan));
    }

    AccessPlan result() {
        AccessPlan plan = best_ ? std::move(*best_) : AccessPlan{};
        Index widest = 0;
        for (const PlannedMessage& each : plan.messages) {
            widest = std::max(widest, bytes_of(each.type));
        }
        std::set<std::pair<MessageKind, std::string>> said;
        std::vector<MessageType> named;
        for (const auto& [type, reason] : request_.rejections) {
            if (bytes_of(type) <= widest || std::ranges::count(named, type) > 0) continue;
            named.push_back(type);
            if (said.emplace(type.kind, reason).second) {
                plan.rejections.push_back(type.to_string() + ": " + reason);
            }
        }
        return plan;
    }

private:
    Request& request_;
    std::optional<AccessPlan> best_;
};

// Offers the widest 2-D block or ldmatrix that can cover the tile, if there is one.
bool offer_blocks(Request& request, Choice& choice, const std::optional<Layout>& fixed) {
    const std::vector<Point> fixed_points =
        fixed ? points_of(request, *fixed) : std::vector<Point>();
    for (const MessageType& type : request.types) {
        const bool is_2d = type.kind == MessageKind::block_2d;
        if (!is_2d && !(type.kind == MessageKind::matrix_rows && fixed)) continue;
        const auto block = block_layout(request, type);
        if (!block) continue;
        AccessPlan plan;
        plan.layout = fixed ? *fixed
                            : tiled(*block, request.b.device().sub_group_size, request.lanes,
                                    request.view.shape, request.axis);
        if (!fixed && slots_of(plan.layout, request.lanes) * Index{request.lanes} >=
                          2 * plan.layout.elements()) {
            request.reject(type, "it would leave lanes idle");
            continue;
        }
        auto messages = cover_with_blocks(
            request, fixed ? fixed_points : points_of(request, plan.layout), type, *block);
        if (!messages) continue;
        plan.messages = std::move(*messages);
        choice.offer(std::move(plan));
        return true;
    }
    return false;
}

std::optional<Layout> fixed_layout(const Request& request) {
    const Access& access = request.access;
    const Shape shape = request.view.shape;
    if (access.consumer != Consumer::none) {
        expect(access.scope == Scope::sub_group, "a matrix operand belongs to a sub-group");
        return operand_layout(request.b.device(), access.consumer, shape);
    }
    expect(!access.layout || access.layout->shape() == Dims{shape[0], shape[1]},
           "a view and its register layout have different shapes");
    return access.layout;
}

}  // namespace

Request::Request(const Builder& builder, const View& tile, Operation wanted, const Access& how)
    : b(builder),
      view(tile),
      access(how),
      operation(wanted),
      element(bytes_of(tile.buffer.type)),
      lanes(lanes_of(builder, how.scope)),
      axis(memory_axis(tile)),
      offset(tile.offset()) {
    // Where nothing is promised outside, a broadcast dimension needs no bound: it moves no address.
    View bounded = view;
    for (int dim = 0; dim < view.layout.rank(); ++dim) {
        const auto moves = [](const Layout::Piece& piece) { return piece.stride != 0; };
        if (operation == Operation::load && !access.zero_fill &&
            std::ranges::none_of(view.layout.pieces(dim), moves)) {
            bounded.index[dim] = view.bounds_of(dim).begin;
        }
    }
    inside = bounded.inside();
    for (const MessageType& type : b.device().messages) {
        if (type.operation == operation && type.space == view.buffer.space()) types.push_back(type);
    }
    // Of two that are as wide, a sub-group's has fewer addresses.
    std::ranges::stable_sort(types, std::greater{}, [](const MessageType& type) {
        return std::pair(bytes_of(type), type.kind);
    });
}

std::nullopt_t Request::reject(const MessageType& type, std::string reason) {
    std::pair rejection(type, std::move(reason));
    if (std::ranges::find(rejections, rejection) == rejections.end()) {
        rejections.push_back(std::move(rejection));
    }
    return std::nullopt;
}

Expr Request::mask_at(const Point& point) const {
    return at(inside, point) && point[0] < view.shape[0] && point[1] < view.shape[1];
}

std::string Request::flaw_of_run(const Point& start, Index count, Index alignment) const {
    const Expr step = Expr::variable(-7, {0, count});
    Point point = start;
    point.at(axis) = point.at(axis) + step;
    const Expr address = at(offset, point) - step * element;
    if (address.depends_on(step)) return "the elements are not adjacent in memory";
    if (mask_at(point).depends_on(step)) return "the mask may end inside it";
    if (!is_aligned(address, alignment)) {
        return text("the address may not be aligned to {} B", alignment);
    }
    return {};
}

AccessPlan plan_access(const Builder& b, const View& view, Operation operation,
                       const Access& access) {
    Request request(b, view, operation, access);
    Choice choice(request);
    const std::optional<Layout> fixed = fixed_layout(request);
    const bool hinted = access.block_height != 0 || access.block_width != 0;
    if (fixed || access.adjacent_rows == 1) {
        if (offer_blocks(request, choice, fixed) && hinted) return choice.result();
    }
    if (fixed) {
        choice.offer_runs(*fixed);
        return choice.result();
    }
    bool has_block = false;
    for (const MessageType& type : request.types) {
        const bool is_block = type.kind == MessageKind::block_1d;
        if (is_block ? has_block : type.kind > MessageKind::vector) continue;
        const auto layout = run_layout(request, type);
        if (!layout) continue;
        choice.offer_runs(*layout);
        if (!is_block) break;
        has_block = true;
    }
    return choice.result();
}

AccessPlan plan_copy(const Builder& b, const View& from, const View& to, const Access& access) {
    Request source(b, from, Operation::load, access);
    Request target(b, to, Operation::store, access);
    target.axis = source.axis;
    Choice choice(source);
    for (const MessageType& type : source.types) {
        if (type.kind != MessageKind::async_copy || from.buffer.type != to.buffer.type) continue;
        const auto layout = run_layout(source, type);
        if (!layout) continue;
        const int count = static_cast<int>(bytes_of(type) / source.element);
        if (auto flaw = flaw_of_runs(target, count, type.alignment); !flaw.empty()) {
            source.reject(type, "in shared memory, " + flaw);
            continue;
        }
        AccessPlan plan;
        plan.layout = *layout;
        for (int slot = 0; slot < slots_of(*layout, source.lanes); slot += count) {
            const Point point = point_of(b, *layout, access.scope, slot);
            plan.messages.push_back({.type = type,
                                     .offset = at(source.offset, point),
                                     .mask = source.mask_at(point),
                                     .shared_offset = at(target.offset, point),
                                     .shared_mask = target.mask_at(point)});
        }
        choice.offer(std::move(plan));
        break;
    }
    return choice.result();
}

int memory_axis(const View& view) {
    if (view.shape[0] == 1 || view.shape[1] == 1) return view.shape[0] == 1 ? 1 : 0;
    View plain = view;
    plain.swizzle = {};
    const Expr offset = plain.offset();
    const auto sample = [&](Index row, Index column) {
        return evaluate(at(offset, {row, column}), [](const Atom& atom) { return atom.lowest; });
    };
    // As unsigned numbers less one, so that a broadcast comes last.
    const auto distance = [&](Index row, Index column) {
        const auto step = static_cast<std::uint64_t>(sample(row, column)) - sample(0, 0);
        return std::min(step, 0 - step) - 1;
    };
    return distance(1, 0) < distance(0, 1) ? 0 : 1;
}

Layout operand_layout(const Table& device, Consumer consumer, Shape shape) {
    expect(device.matrix.has_value(), "the device has no matrix instruction");
    const MatrixInstruction& matrix = *device.matrix;
    const Layout& atom = consumer == Consumer::a   ? matrix.a
                         : consumer == Consumer::b ? matrix.b
                                                   : matrix.c;
    return tiled(atom, device.sub_group_size, device.sub_group_size, shape, 1);
}

int lanes_of(const Builder& b, Scope scope) {
    if (scope == Scope::lane) return 1;
    return scope == Scope::group ? b.group_size() : b.device().sub_group_size;
}

Point point_of(const Builder& b, const Layout& layout, Scope scope, int slot) {
    Expr position = Index{slot} * lanes_of(b, scope);
    if (scope != Scope::lane) position = position + (scope == Scope::group ? b.thread() : b.lane());
    Point point;
    for (int dim = 0; dim < 2; ++dim) {
        for (const auto& [extent, stride] : layout.pieces(dim)) {
            point.at(dim) = point.at(dim) * extent + position / stride % extent;
        }
    }
    return point;
}

std::string AccessPlan::to_string(DataType type) const {
    std::vector<std::pair<std::string, int>> counts;
    for (const PlannedMessage& message : messages) {
        const std::string name = message.type.to_string();
        auto found = std::ranges::find(counts, name, &std::pair<std::string, int>::first);
        if (found == counts.end()) found = counts.insert(found, {name, 0});
        ++found->second;
    }
    std::string lines;
    for (const auto& [name, count] : counts) lines += text("  {} times {}\n", count, name);
    if (slots > 0) {
        lines += text("  registers: {} B in each of {} lanes, {}\n", slots * bytes_of(type), lanes,
                      layout.to_string());
    }
    for (const std::string& rejection : rejections) lines += "  not " + rejection + "\n";
    return lines;
}

}  // namespace lanewise::gpu
