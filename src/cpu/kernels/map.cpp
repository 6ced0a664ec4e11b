#include "cpu/kernels/map.hpp"

#include <map>
#include <optional>

#include "core/text.hpp"
#include "core/types.hpp"
#include "cpu/kernels/copy.hpp"
#include "cpu/kernels/derivatives.hpp"
#include "cpu/kernels/steps.hpp"

namespace lanewise::cpu {

using namespace jit;

namespace {

using Value = Formula::Value;
using Lanes = MapKernel::Lanes;
using Half = MapKernel::Half;
using View = MapKernel::View;

bool is_gradient(Value value) {
    return value == Value::gradient || value == Value::gradient_from_dst;
}

// Divides many vectors by one, in half the time of the divider. With a correctly rounded
// reciprocal, one step on the exact remainder gives the correctly rounded quotient, if nothing
// over- or underflows. For quotients from 1/4 to 2^48 a power of two sees to that; the others are
// near enough to round or saturate alike.
class Divisor {
public:
    Divisor(Builder& b, Vec y) : b_(b) {
        const Vec size = b.bit_and(y, Vec::from_bits(0x7FFFFFFF));
        scale_ = b.select(size, Compare::less, 0x1p-60F, 0x1p80F,
                          b.select(size, Compare::greater, 0x1p60F, 0x1p-80F, 1.0F));
        negated_ = 0.0F - y * scale_;
        reciprocal_ = 1.0F / (y * scale_);
    }

    // Where a zero or an infinity spoils the step, the estimate is right.
    [[nodiscard]] Vec quotient(Vec x) const {
        x = x * scale_;
        const Vec estimate = x * reciprocal_;
        const Vec better = b_.fma(b_.fma(estimate, negated_, x), reciprocal_, estimate);
        return b_.select(better, Compare::equal, better, better, estimate);
    }

private:
    Builder& b_;
    Vec scale_;
    Vec negated_;
    Vec reciprocal_;
};

// The tensor of a scale that repeats along the rows, if the formula quantises with it to bytes: it
// ends with the division, or then adds an integer to the rounded quotient.
std::optional<std::size_t> repeated_scale(const MapKernel& kernel) {
    using enum Step::Kind;
    std::span steps(kernel.formula.steps);
    std::size_t last = kernel.accesses.size() - 1;
    if (steps.size() > 2 && steps.back().kind == add && steps.end()[-2].kind == round &&
        !is_float(kernel.accesses[last].type)) {
        steps = steps.first(steps.size() - 2);
        --last;
    }
    if (steps.empty() || steps.back().kind != divide || kernel.formula.sums ||
        !is_int8(kernel.accesses.front().type) || kernel.accesses[last].lanes != Lanes::repeated) {
        return std::nullopt;
    }
    return last;
}

// The columns that one turn of the inner loop takes.
class Columns {
public:
    Columns(Builder& b, Int first, int how_many, int lanes)
        : vectors(how_many), count(lanes), b_(b), first_(first) {}

    // Where a vector lies in a row of adjacent elements. Types of one width share the offset.
    Address address(Int row, int bits, int vector) {
        if (!offsets_.contains(bits))
            offsets_[bits] = bits == 4 ? first_ >> 1 : first_ * (bits / 8);
        return {row, offsets_[bits], Index{vector} * b_.lanes() * bits / 8};
    }

    [[nodiscard]] Address address(Int row, Int stride, int vector) const {
        return row + (first_ + Index{vector} * b_.lanes()) * stride;
    }

    int vectors;
    int count;  // Of the lanes in use.

private:
    Builder& b_;
    Int first_;
    std::map<int, Int> offsets_;
};

// Reads and writes one tensor, row after row. Raw lanes are those of Builder::load and store.
class Cursor {
public:
    Cursor(Builder& b, Address view, MapKernel::Access access, int block)
        : b_(b),
          view_(view),
          access_(access),
          block_(block),
          row_(b.variable(field(&View::data))) {}

    // That of the raw lanes.
    [[nodiscard]] DataType type() const { return access_.type == s64 ? s32 : access_.type; }
    [[nodiscard]] bool repeats() const { return access_.lanes == Lanes::repeated; }

    void next_row() { row_ += field(&View::row_stride); }
    void next_plane(Int rows) {
        row_ += field(&View::plane_stride) - rows * field(&View::row_stride);
    }

    void begin_row() {
        if (!repeats()) return;
        raw_ = of_byte(b_.broadcast(row_, stored_type()));
        number_ = b_.decode(raw_, type());
    }

    // Until end_dividing, for an element that repeats.
    void begin_dividing() { divisor_.emplace(b_, number_); }
    void end_dividing() { divisor_.reset(); }
    [[nodiscard]] const Divisor* divisor() const { return divisor_ ? &*divisor_ : nullptr; }

    Vec read_raw(Columns& columns, int vector) {
        if (repeats()) return raw_;
        const auto [address, stride] = locate(columns, vector);
        const Vec lanes = load(address, stride, columns.count);
        if (access_.type != s64) return of_byte(lanes);
        const Vec high = b_.gather(address.plus(4), stride, {s32, columns.count});
        const Vec limit = b_.bit_xor(b_.shift_right(high, 31), Vec::from_bits(0x7FFFFFFF));
        return b_.integer_select(high, Compare::equal, b_.shift_right(lanes, 31), lanes, limit);
    }

    Vec read(Columns& columns, int vector) {
        if (repeats()) return number_;
        if (!is_plain()) return b_.decode(read_raw(columns, vector), type());
        return b_.load_f32(locate(columns, vector).first, {type(), columns.count});
    }

    void write_raw(Columns& columns, int vector, Vec lanes) {
        const auto [address, stride] = locate(columns, vector);
        const Elements elements{stored_type(), columns.count};
        if (block_ > 0)
            return b_.store(address, b_.keep_first(columns.count, lanes, 0.0F), {type(), block_});
        if (access_.streams && columns.count == b_.lanes()) return b_.stream(address, lanes);
        if (is_plain()) return b_.store(address, lanes, elements);
        if (access_.half != Half::both) {
            const int shift = access_.half == Half::high ? 4 : 0;
            const Vec kept =
                b_.bit_and(b_.gather(address, stride, elements), Vec::from_bits(0xF0 >> shift));
            lanes = b_.bit_or(kept, b_.shift_left(b_.bit_and(lanes, Vec::from_bits(0xF)), shift));
        }
        b_.scatter(address, stride, lanes, elements);
        if (access_.type == s64)
            b_.scatter(address.plus(4), stride, b_.shift_right(lanes, 31), elements);
    }

    void write(Columns& columns, int vector, Vec number) {
        if (!is_plain() || access_.streams)
            return write_raw(columns, vector, b_.encode(number, type()));
        if (block_ > 0) number = b_.keep_first(columns.count, number, 0.0F);
        b_.store_f32(locate(columns, vector).first, number,
                     {type(), std::max(columns.count, block_)});
    }

    void prefetch(Columns& columns) {
        const Index bits = Index{columns.vectors} * columns.count * bits_of(type());
        if (is_plain() && !access_.streams)
            prefetch_run(b_, locate(columns, 0).first.plus(stream_lead), bits / 8);
    }

    // Adds the first lane to an f32 element that repeats.
    void add_to_row(Vec number) { b_.store(row_, number_ + number, {f32, 1}); }

private:
    template <class Member>
    Int field(Member View::* member) {
        return b_.load_scalar(Builder::member(view_, member));
    }

    [[nodiscard]] bool is_plain() const {
        return access_.lanes == Lanes::adjacent && access_.half == Half::both;
    }

    [[nodiscard]] DataType stored_type() const { return access_.half == Half::both ? type() : u8; }

    Vec load(Address address, Int stride, int count) {
        const Elements elements{stored_type(), count};
        return is_plain() ? b_.load(address, elements) : b_.gather(address, stride, elements);
    }

    Vec of_byte(Vec lanes) {
        if (access_.half == Half::both) return lanes;
        const Vec top = b_.shift_left(lanes, access_.half == Half::high ? 24 : 28);
        return type() == s4 ? b_.shift_right(top, 28) : b_.shift_right_logical(top, 28);
    }

    std::pair<Address, Int> locate(Columns& columns, int vector) {
        if (access_.lanes == Lanes::adjacent) {
            return {columns.address(row_, bits_of(stored_type()), vector), bytes_of(stored_type())};
        }
        const Int stride = field(&View::column_stride);
        return {columns.address(row_, stride, vector), stride};
    }

    Builder& b_;
    Address view_;
    MapKernel::Access access_;
    int block_;  // See MapKernel::block.
    IntVariable row_;
    Vec raw_;  // These two are the element that repeats.
    Vec number_;
    std::optional<Divisor> divisor_;
};

// One turn of the inner loop. All its inputs are read before dst, which may be one of them, is
// written.
class Turn {
public:
    Turn(Builder& b, const Formula& formula, std::vector<Cursor>& cursors, Columns columns)
        : b_(b),
          formula_(formula),
          cursors_(cursors),
          columns_(std::move(columns)),
          values_(columns_.vectors) {}

    // `row_sum` collects the sums if they repeat along the row.
    void generate(const VecVariable& row_sum) {
        for (Cursor& cursor : cursors_) {
            if (columns_.vectors > 1) cursor.prefetch(columns_);
        }
        if (keeps_bits()) return move_bits();
        compute_value();
        for (const Step& step : formula_.steps) {
            const Divisor* divisor = has_operand(step.kind) ? cursors_[next_].divisor() : nullptr;
            const Vectors y = has_operand(step.kind) ? next() : values_;
            update([&](int i) {
                return divisor ? divisor->quotient(values_[i])
                               : apply_step(b_, step, values_[i], y[i]);
            });
        }
        for (int i = 0; i < columns_.vectors; ++i) cursors_.front().write(columns_, i, values_[i]);
        if (formula_.sums) add_terms(row_sum);
    }

private:
    using Vectors = std::vector<Vec>;

    Vectors next(bool raw = false) {
        Cursor& cursor = cursors_[next_++];
        Vectors vectors;
        for (int i = 0; i < columns_.vectors; ++i) {
            vectors.push_back(raw ? cursor.read_raw(columns_, i) : cursor.read(columns_, i));
        }
        return vectors;
    }

    void update(const std::function<Vec(int)>& value) {
        b_.side_by_side(columns_.vectors, [&](int i) { values_[i] = value(i); });
    }

    void select(bool raw) {
        values_ = next(raw);
        const Vectors other = next(raw);
        const Vectors mask = next();
        update(
            [&](int i) { return b_.select(mask[i], Compare::equal, 0.0F, other[i], values_[i]); });
    }

    [[nodiscard]] bool keeps_bits() const {
        return formula_.is_copy() ||
               (formula_.value == Value::selection && formula_.steps.empty() &&
                cursors_[1].type() == cursors_[2].type());
    }

    void move_bits() {
        if (formula_.is_copy()) {
            values_ = next(true);
        } else {
            select(true);
        }
        Cursor& dst = cursors_.front();
        update([&](int i) { return convert(b_, values_[i], cursors_[1].type(), dst.type()); });
        for (int i = 0; i < columns_.vectors; ++i) dst.write_raw(columns_, i, values_[i]);
    }

    void sum() {
        if (formula_.scales.empty()) update([&](int /*i*/) { return b_.vector_variable(0.0F); });
        for (const float& scale : formula_.scales) {
            const Vectors x = next();
            update([&](int i) {
                if (&scale == formula_.scales.data()) return scale == 1 ? x[i] : x[i] * scale;
                return scale == 1 ? values_[i] + x[i] : b_.fma(x[i], scale, values_[i]);
            });
        }
    }

    void differentiate() {
        const Step& step = formula_.step;
        const Vectors gradient = next();
        const Vectors x = next();
        const Vectors slopes = has_operand(step.kind) ? next() : x;
        update([&](int i) {
            return formula_.value == Value::gradient
                       ? gradient_at_src(b_, step, gradient[i], x[i], slopes[i])
                       : gradient_at_dst(b_, step, gradient[i], x[i]);
        });
        for (int i = 0; formula_.sums && i < columns_.vectors; ++i) {
            terms_.push_back(b_.select(x[i], Compare::greater, 0.0F, 0.0F, gradient[i] * x[i]));
        }
    }

    void compute_value() {
        if (formula_.value == Value::selection) return select(false);
        if (formula_.value == Value::sum) return sum();
        if (is_gradient(formula_.value)) return differentiate();
        terms_ = values_ = next();
    }

    void add_terms(const VecVariable& row_sum) {
        Cursor& sums = cursors_.back();
        for (int i = 0; i < columns_.vectors; ++i) {
            if (!sums.repeats()) sums.write(columns_, i, sums.read(columns_, i) + terms_[i]);
            if (i > 0) terms_[0] = terms_[0] + terms_[i];
        }
        if (sums.repeats()) row_sum += b_.keep_first(columns_.count, terms_[0], 0.0F);
    }

    Builder& b_;
    const Formula& formula_;
    std::vector<Cursor>& cursors_;
    Columns columns_;
    Vectors values_;
    Vectors terms_;
    std::size_t next_ = 1;
};

void map_row(Builder& b, const MapKernel& kernel, std::vector<Cursor>& cursors, Int columns) {
    // A long function holds up to eight registers.
    const bool strided =
        std::ranges::count(kernel.accesses, Lanes::strided, &MapKernel::Access::lanes) > 0;
    const int unrolled = strided                            ? 1
                         : kernel.formula.operations() <= 8 ? 4
                                                            : b.target().vector_registers / 8;

    for (Cursor& cursor : cursors) cursor.begin_row();
    const VecVariable row_sum = b.vector_variable(0.0F);
    if (kernel.one_vector) {
        Columns all(b, 0, 1, kernel.tail > 0 ? kernel.tail : b.lanes());
        cursors.front().prefetch(all);
        return Turn(b, kernel.formula, cursors, all).generate(row_sum);
    }
    const IntVariable column = b.variable(0);
    const auto whole_vectors = [&](int vectors) {
        const Index step = Index{vectors} * b.lanes();
        b.loop(column <= columns - step, [&] {
            Turn(b, kernel.formula, cursors, {b, column, vectors, b.lanes()}).generate(row_sum);
            column += step;
        });
    };
    if (const auto scale = repeated_scale(kernel); scale && unrolled > 1) {
        b.when(columns >= 2 * unrolled * b.lanes(), [&] {
            cursors[*scale].begin_dividing();
            whole_vectors(unrolled);
            cursors[*scale].end_dividing();
        });
    } else if (unrolled > 1) {
        whole_vectors(unrolled);
    }
    whole_vectors(1);
    if (kernel.tail > 0) {
        b.when(column < columns, [&] {
            Turn(b, kernel.formula, cursors, {b, column, 1, kernel.tail}).generate(row_sum);
        });
    }
    if (kernel.formula.sums && cursors.back().repeats()) {
        cursors.back().add_to_row(b.reduce(row_sum, [](Vec x, Vec y) { return x + y; }));
    }
}

}  // namespace

int Formula::operations() const {
    int total = static_cast<int>(scales.size()) + (sums ? 3 : 0);
    if (value != Value::src) total += value == Value::gradient ? 2 + operations_of(step) : 3;
    for (const Step& each : steps) total += operations_of(each);
    return total;
}

std::string MapKernel::name() const {
    constexpr std::array values{"", " select", " sum", " gradient", " gradient from dst"};
    constexpr std::array lanes{"", ":repeated", ":strided"};
    constexpr std::array halves{"", ":low", ":high"};
    std::string name = text("map{}", values.at(static_cast<int>(formula.value)));
    for (const float scale : formula.scales) name += text(" {}", scale);
    if (is_gradient(formula.value)) name += " of " + formula.step.to_string();
    for (const Step& step : formula.steps) name += ", " + step.to_string();
    name += formula.sums ? ", with sums;" : ";";
    for (const Access& access : accesses) {
        name += text(" {}{}{}{}", name_of(access.type), lanes.at(static_cast<int>(access.lanes)),
                     halves.at(static_cast<int>(access.half)), access.streams ? ":streamed" : "");
    }
    return name + text("; tail {}{}{}", tail, one_vector ? " of one vector" : "",
                       block > 0 ? text(" in a block of {}", block) : "");
}

void MapKernel::generate(Builder& b) const {
    const Int views = b.argument(&Arguments::views);
    std::vector<Cursor> cursors;
    cursors.reserve(accesses.size());
    for (const Access& access : accesses) {
        cursors.emplace_back(b, Address(views, std::ssize(cursors) * Index{sizeof(View)}), access,
                             cursors.empty() ? block : 0);
    }
    const Int columns = b.argument(&Arguments::columns);
    b.repeat(b.argument(&Arguments::planes), [&] {
        b.repeat(b.argument(&Arguments::rows), [&] {
            map_row(b, *this, cursors, columns);
            for (Cursor& cursor : cursors) cursor.next_row();
        });
        for (Cursor& cursor : cursors) cursor.next_plane(b.argument(&Arguments::rows));
    });
}

}  // namespace lanewise::cpu
