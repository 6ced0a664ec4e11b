#include "gpu/kernels/rows.hpp"

#include "core/text.hpp"

namespace lanewise::gpu {
namespace {

constexpr Index usual_group = 128;
constexpr Index largest_group = 512;
constexpr Index coalesced_lanes = 8;  // With 16 bytes each they fill a cache line.
constexpr Index least_slots = 8;      // So that a lane has enough loads in flight.
constexpr int exchange_radix = 8;
constexpr Index exact_turns = 16;  // So many additions in sequence lose little.

Rows::Combine for_each_row(const std::function<Value(Value, Value)>& combine) {
    return [combine](const PerRow& first, const PerRow& second) {
        PerRow combined(first.size());
        std::ranges::transform(first, second, combined.begin(), combine);
        return combined;
    };
}

// Combines the values of `count` lanes that lie `distance` apart, through shared memory.
PerRow exchange(Builder& b, const PerRow& values, int distance, int count,
                const Rows::Combine& combine) {
    const Shape shape{std::ssize(values), b.group_size()};
    const Layout layout = Layout::dense({shape[0], shape[1]});
    const View all{.name = "partial results",
                   .buffer = b.shared(f32, layout.elements()),
                   .layout = layout,
                   .shape = shape,
                   .index = {tile_row(), tile_column()}};
    store(b, all, {.layout = layout, .values = values});
    b.barrier();

    const Expr first =
        b.thread() / (Index{distance} * count) * distance * count + b.thread() % distance;
    const View partners =
        all.mapped({tile_column(), first + tile_row() * distance}, {count, shape[0]});
    const Fragment loaded =
        load(b, partners, {.scope = Scope::lane, .layout = Layout::dense({count, shape[0]})});
    const auto partner = [&](int i) {
        return PerRow(loaded.values.begin() + i * shape[0],
                      loaded.values.begin() + (i + 1) * shape[0]);
    };
    PerRow combined = partner(0);
    for (int i = 1; i < count; ++i) combined = combine(combined, partner(i));
    return combined;
}

}  // namespace

Rows::Rows(const Table& table, const Wish& wish) : wish_(wish) {
    (wish.contiguous ? adjacent_columns_ : adjacent_rows_) = wish.vector;
    const Index row_vectors = power_above(ceil_div(wish.rows, adjacent_rows_));
    const Index most = std::min<Index>(table.max_group_size, largest_group);
    const Index least_across = wish.contiguous ? 1 : std::min({coalesced_lanes, row_vectors, most});
    const Index sharers = std::min(power_above(wish.sharers), most / least_across);
    const Index across = std::max({std::min(std::min(usual_group, most) / sharers, row_vectors),
                                   least_across, table.sub_group_size / sharers});
    sharers_ = static_cast<int>(sharers);
    across_ = static_cast<int>(across);

    // Turns are as even as they can be.
    const Index needed = ceil_div(wish.length, sharers * adjacent_columns_);
    const Index allowed = std::max<Index>(wish.columns / adjacent_columns_, 1);
    steps_ = static_cast<int>(even_part(needed, allowed));
    const Index spare = row_vectors / (across * table.compute_units);
    repeats_ =
        static_cast<int>(std::max<Index>(std::min(least_slots / (steps_ * wish.vector), spare), 1));
    layout_ = layout_for(steps_, adjacent_columns_);
}

Layout Rows::layout_for(int steps, int adjacent_columns) const {
    const Index slot = group_size();
    const Index vector = Index{adjacent_rows_} * adjacent_columns * slot;
    return Layout::from_pieces(
        {shape()[0], Index{steps} * sharers_ * adjacent_columns},
        {{{repeats_, steps * vector},
          {across_, wish_.contiguous ? sharers_ : 1},
          {adjacent_rows_, slot}},
         {{steps, vector}, {sharers_, wish_.contiguous ? 1 : across_}, {adjacent_columns, slot}}});
}

std::string Rows::describe() const {
    return text("tiles of {} rows by {}, {} lanes to a row, {} {}", shape()[0], shape()[1],
                sharers_, turns(), turns() == 1 ? "turn" : "turns");
}

int Rows::slot(int row, int column) const {
    return (row / adjacent_rows_ * columns() + column) * adjacent_rows_ + row % adjacent_rows_;
}

int Rows::row_of(int slot) const {
    return slot / (columns() * adjacent_rows_) * adjacent_rows_ + slot % adjacent_rows_;
}

PerRow Rows::reduce(Builder& b, PerRow values, const Combine& combine) const {
    int distance = wish_.contiguous ? 1 : across_;
    const int end = distance * sharers_;
    for (; distance < std::min(end, b.device().sub_group_size); distance *= 2) {
        PerRow others = values;
        for (Value& other : others) other = b.shuffle(other, b.lane() ^ distance);
        values = combine(values, others);
    }
    for (; distance < end; distance *= exchange_radix) {
        values = exchange(b, values, distance, std::min(exchange_radix, end / distance), combine);
    }
    return values;
}

PerRow Rows::sum(Builder& b, PerRow values) const {
    return reduce(b, std::move(values), for_each_row(std::plus{}));
}

PerRow Rows::maximum(Builder& b, PerRow values) const {
    return reduce(b, std::move(values),
                  for_each_row([&](Value x, Value y) { return b.maximum(x, y); }));
}

Fragment Rows::results(PerRow values, DataType type) const {
    return {.layout = layout_for(1, 1), .type = type, .values = std::move(values)};
}

RunningSums::RunningSums(Builder& b, const Rows& rows) : b_(b), rows_(rows) {
    for (int row = 0; row < rows.rows(); ++row) {
        sums_.push_back(b.variable(0.0F));
        if (rows.turns() > exact_turns) errors_.push_back(b.variable(0.0F));
    }
}

void RunningSums::add(const std::vector<Value>& terms) const {
    for (int row = 0; row < rows_.rows(); ++row) {
        Value part = terms[rows_.slot(row, 0)];
        for (int i = 1; i < rows_.columns(); ++i) part = part + terms[rows_.slot(row, i)];
        if (!errors_.empty()) part = part - b_.read(errors_[row]);
        const Value before = b_.read(sums_[row]);
        const Value after = before + part;
        b_.assign(sums_[row], after);
        if (errors_.empty()) continue;

        // Kahan's correction, which a sum that is not finite must do without.
        const Value error = (after - before) - part;
        b_.assign(errors_[row], b_.select(after - after, Compare::equal, 0.0F, error, 0.0F));
    }
}

void RunningSums::scale(int row, Value factor) const {
    b_.assign(sums_[row], b_.read(sums_[row]) * factor);
    if (!errors_.empty()) b_.assign(errors_[row], b_.read(errors_[row]) * factor);
}

PerRow RunningSums::read() const {
    PerRow sums;
    for (const Variable sum : sums_) sums.push_back(b_.read(sum));
    return sums;
}

}  // namespace lanewise::gpu
