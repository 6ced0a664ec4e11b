#include "cpu/kernels/pass.hpp"

#include <limits>
#include <map>

#include "core/fail.hpp"
#include "cpu/kernels/reduction.hpp"
#include "cpu/kernels/steps.hpp"

namespace lanewise::cpu::passes {
namespace {

using namespace jit;
using Access = PassKernel::Access;
using Lanes = PassKernel::Lanes;

float identity_of(Fold fold) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    switch (fold) {
        case Fold::product: return 1;
        case Fold::maximum: return -infinity;
        case Fold::minimum: return infinity;
        default: return 0;
    }
}

Vec combine(Builder& b, Fold fold, Vec x, Vec y) {
    switch (fold) {
        case Fold::integer_sum: return b.integer_add(x, y);
        case Fold::product: return x * y;
        case Fold::maximum: return b.maximum(x, y);
        case Fold::minimum: return apply_step(b, {.kind = Step::Kind::minimum}, x, y);
        default: return x + y;
    }
}

// Lane i of the result combines all lanes of rows[i]. Their number is a power of two.
Vec combine_lanes(Builder& b, Fold fold, std::vector<Vec> rows) {
    for (int group = 1; group < b.lanes(); group *= 2) {
        if (rows.size() == 1) rows.push_back(rows.front());
        for (std::size_t i = 0; i < rows.size(); i += 2) {
            const Vec even = b.interleave_even(rows[i], rows[i + 1], group);
            rows[i / 2] = combine(b, fold, even, b.interleave_odd(rows[i], rows[i + 1], group));
        }
        rows.resize(rows.size() / 2);
    }
    return rows.front();
}

struct Term {
    Vec value;
    std::optional<Vec> factor;

    [[nodiscard]] Vec product() const { return factor ? value * *factor : value; }
};

// Folds in progress, lane by lane. Every sum_block turns, a blocked sum joins a total on the stack
// by Kahan's compensated addition, so that its error does not grow with its length.
class Folds {
public:
    Folds(Builder& b, const PassKernel& spec, int count) : b_(b), fold_(spec.fold) {
        for (int i = 0; i < count; ++i) running_.push_back(b.vector_variable(identity_of(fold_)));
        if (!spec.blocked) return;
        totals_ = b.scratch(count * b.vector_bytes());
        for (int i = 0; i < count; ++i) b.store(total(i), 0.0F);
        turns_ = b.variable(sum_block);
    }

    // Only the first `lanes` lanes take part.
    void add(int number, const Term& term, int lanes) const {
        const VecVariable& so_far = running_[number];
        const Vec both = term.factor && fold_ == Fold::sum
                             ? b_.fma(term.value, *term.factor, so_far)
                             : combine(b_, fold_, so_far, term.product());
        so_far.set(b_.keep_first(lanes, both, so_far));
    }

    void end_turn() const {
        if (!turns_) return;
        *turns_ -= 1;
        b_.when(*turns_ == 0, [&] {
            for (int i = 0; i < std::ssize(running_); ++i) {
                const Vec before = b_.load(total(i));
                const Vec after = before + running_[i];
                b_.store(total(i), after);
                running_[i].set(lost_in_sum(b_, before, running_[i], after));
            }
            turns_->set(sum_block);
        });
    }

    // Of `count` folds whose numbers lie `step` apart.
    [[nodiscard]] Vec result(int first, int count, int step) const {
        if (count == 1 && turns_) return b_.load(total(first)) + running_[first];
        if (count == 1) return running_[first];
        const Vec front = result(first, count / 2, step);
        return combine(b_, fold_, front, result(first + count / 2 * step, count - count / 2, step));
    }

private:
    [[nodiscard]] Address total(int number) const { return {totals_, number * b_.vector_bytes()}; }

    Builder& b_;
    Fold fold_;
    std::vector<VecVariable> running_;
    Int totals_;
    std::optional<IntVariable> turns_;
};

// Where the loops so far have got to.
struct Place {
    std::vector<Int> pointers{};                  // By tensor.
    std::vector<std::vector<Int>> row_offsets{};  // Likewise.
    int rows = 0;                                 // Of the tile, once its loop has begun.
    int columns = 0;
    std::map<std::array<int, 3>, Vec> loaded{};  // By tensor, row and vector.
    const Folds* folds = nullptr;
};

class Generator {
public:
    Generator(Builder& b, const PassKernel& spec)
        : b_(b),
          spec_(spec),
          tensors_(static_cast<int>(spec.tensors.size())),
          along_(spec.column_loop >= spec.kept_loops),
          loops_(b.argument(&PassKernel::Arguments::loops)) {
        const Address parameters = b.argument_address(&PassKernel::Arguments::parameters);
        parameters_ = {b.broadcast(parameters), b.broadcast(parameters.plus(sizeof(float)))};
        for (const Step& step : spec.steps) {
            if (has_operand(step.kind)) reciprocal_.push_back(takes_reciprocal(step));
        }
    }

    void generate() {
        const Address data = b_.argument_address(&PassKernel::Arguments::data);
        Place start;
        for (int t = 0; t < tensors_; ++t) {
            start.pointers.push_back(b_.load_scalar(data.plus(t * Index{sizeof(void*)})));
        }
        enter(0, start);
    }

private:
    class Evaluation final : public Point {
    public:
        Evaluation(Generator& owner, Place& place, int row, int vector)
            : Point(owner.b_),
              terms(owner.spec_.results),
              owner_(owner),
              place_(place),
              row_(row),
              vector_(vector) {}

        [[nodiscard]] bool reads(Slot slot) const override { return owner_.input(slot) >= 0; }
        [[nodiscard]] Vec operator[](Slot slot) override {
            expect(reads(slot), "a formula reads a tensor that its pass lacks");
            return owner_.read(place_, owner_.input(slot), row_, vector_);
        }
        [[nodiscard]] Vec parameter(int number) const override {
            return owner_.parameters_.at(number);
        }
        void give(Slot slot, Vec value, std::optional<Vec> factor) override {
            for (int t = 0; t < owner_.spec_.results; ++t) {
                if (owner_.spec_.tensors[t].slot == slot) terms.at(t) = {value, factor};
            }
        }

        std::vector<Term> terms;

    private:
        Generator& owner_;
        Place& place_;
        int row_;
        int vector_;
    };

    [[nodiscard]] int input(Slot slot) const {
        for (int t = spec_.results; t < tensors_; ++t) {
            if (spec_.tensors[t].slot == slot) return t;
        }
        return -1;
    }

    [[nodiscard]] bool moves(int t, int loop) const { return spec_.tensors[t].moves >> loop & 1U; }
    [[nodiscard]] int vectors_in(int columns) const { return (columns - 1) / b_.lanes() + 1; }

    Int entry(int loop, int number) {
        return b_.load_scalar({loops_, (loop * (tensors_ + 1) + number) * Index{sizeof(Index)}});
    }

    Int stride(int t, int loop) {
        const Access& access = spec_.tensors[t];
        if (!moves(t, loop)) return 0;
        if (loop == spec_.column_loop && access.lanes == Lanes::adjacent)
            return bytes_of(access.type);
        if (loop == spec_.row_loop && access.row_stride != 0) return access.row_stride;
        return entry(loop, t + 1);
    }

    // Some of a tensor's elements, which lie `stride` bytes apart.
    struct Run {
        Address address;
        Int stride;
        Elements elements;
    };

    Run run_at(const Place& place, int t, int row, int vector) {
        const Int step = stride(t, spec_.column_loop);
        const Int ahead = step * (vector * b_.lanes());
        const Int down = row == 0 ? 0 : place.row_offsets[t][row];
        return {ahead.is_known() ? Address(place.pointers[t], down, ahead.value())
                                 : Address(place.pointers[t], down + ahead, 0),
                step,
                {spec_.tensors[t].type, std::min(b_.lanes(), place.columns - vector * b_.lanes())}};
    }

    Vec load(const Run& run) {
        const Vec raw = run.stride.is_known() && run.stride.value() == 0 && run.elements.type == f32
                            ? b_.broadcast(run.address)
                            : b_.gather(run.address, run.stride, run.elements);
        return spec_.fold == Fold::integer_sum ? raw : b_.decode(raw, run.elements.type);
    }

    void store(const Run& run, Vec value) {
        if (spec_.fold != Fold::integer_sum) value = b_.encode(value, run.elements.type);
        b_.scatter(run.address, run.stride, value, run.elements);
    }

    // Loads each value once.
    Vec read(Place& place, int t, int row, int vector) {
        const Access& access = spec_.tensors[t];
        const bool repeated = access.lanes == Lanes::repeated;
        if (repeated) vector = 0;
        if (!moves(t, spec_.row_loop)) row = 0;
        const auto [known, is_new] = place.loaded.try_emplace({t, row, vector});
        if (!is_new) return known->second;
        Run run = run_at(place, t, row, vector);
        if (repeated) run.elements.count = 0;
        const Vec value = repeated && spec_.fold != Fold::integer_sum
                              ? b_.broadcast_f32(run.address, access.type)
                              : load(run);
        const int operand = static_cast<int>(access.slot) - static_cast<int>(Slot::operands);
        return known->second = operand >= 0 && reciprocal_[operand] ? 1.0F / value : value;
    }

    // Loads what stays the same throughout the innermost loop.
    void read_invariants(Place& place, int loop) {
        const bool by_rows = loop == spec_.row_loop;
        for (int t = spec_.results; t < tensors_; ++t) {
            if (moves(t, loop)) continue;
            for (int i = 0; i < (by_rows ? vectors_in(place.columns) : place.rows); ++i) {
                read(place, t, by_rows ? 0 : i, by_rows ? i : 0);
            }
        }
    }

    void enter(int loop, Place place) {
        if (loop == spec_.loops) return compute(place);
        if (loop != spec_.kept_loops) return walk(loop, place);

        const int rows = along_ ? place.rows : spec_.rows;
        const int vectors =
            vectors_in(along_ ? std::max(spec_.columns, spec_.tail) : place.columns);
        const Folds folds(b_, spec_, spec_.results * rows * vectors);
        place.folds = &folds;
        walk(loop, place);
        const auto finish = [&](const Run& run, Vec value) {
            store(run, spec_.continues ? combine(b_, spec_.fold, load(run), value) : value);
        };
        // The folds are numbered by vector, row and result, the last moving fastest.
        for (int t = 0; t < spec_.results; ++t) {
            std::vector<Vec> lines;
            for (int i = 0; i < (along_ ? rows : vectors); ++i) {
                const int row_step = spec_.results;
                lines.push_back(along_ ? folds.result(t + i * row_step, vectors, rows * row_step)
                                       : folds.result(t + i * rows * row_step, rows, row_step));
                if (!along_) finish(run_at(place, t, 0, i), lines.back());
            }
            if (!along_) continue;
            finish({place.pointers[t], stride(t, spec_.row_loop), {spec_.tensors[t].type, rows}},
                   combine_lanes(b_, spec_.fold, lines));
        }
    }

    void walk(int loop, Place place) {
        const bool by_rows = loop == spec_.row_loop;
        const bool by_columns = loop == spec_.column_loop;
        const auto visit = [&](int step) {
            if (by_rows) place.rows = step;
            if (by_columns) place.columns = step;
            enter(loop + 1, place);
        };
        if (by_columns && spec_.columns == 0) return visit(spec_.tail);
        if (loop + 1 == spec_.loops) read_invariants(place, loop);

        std::vector<std::pair<IntVariable, Int>> cursors;
        for (int t = 0; t < tensors_; ++t) {
            const Int bytes = stride(t, loop);
            if (by_rows) place.row_offsets.push_back(multiples(bytes, spec_.rows));
            if (!moves(t, loop)) continue;
            place.pointers[t] = cursors.emplace_back(b_.variable(place.pointers[t]), bytes).first;
        }
        const IntVariable left = b_.variable(entry(loop, 0));
        const auto steps_of = [&](int step) {
            b_.loop(left >= step, [&] {
                visit(step);
                for (const auto& [pointer, bytes] : cursors) pointer += bytes * step;
                left -= step;
            });
        };
        steps_of(by_rows ? spec_.rows : by_columns ? spec_.columns : 1);
        if (by_rows && spec_.rows > 1) steps_of(1);
        if (by_columns && spec_.tail > 0) b_.when(left > 0, [&] { visit(spec_.tail); });
    }

    void prefetch(const Place& place) {
        for (int t = 0; t < tensors_; ++t) {
            if (!spec_.tensors[t].prefetched || spec_.tensors[t].streamed) continue;
            const Int ahead = place.pointers[t] + entry(spec_.loops, t + 1);
            const Index bytes = place.columns * bytes_of(spec_.tensors[t].type);
            for (int row = 0; row < place.rows; ++row) {
                for (Index at = 0; at < bytes; at += cache_line) {
                    b_.prefetch({ahead, place.row_offsets[t][row], at}, 1);
                }
            }
        }
    }

    std::vector<Term> evaluate(Place& place, int row, int vector) {
        Evaluation point(*this, place, row, vector);
        if (spec_.formula.apply != nullptr) {
            spec_.formula.apply(point);
        } else {
            for (int t = 0; t < spec_.results; ++t) {
                point.terms[t].value = read(place, spec_.results + t, row, vector);
            }
        }
        return point.terms;
    }

    // One tile. It reads all before it writes anything.
    void compute(Place& place) {
        prefetch(place);
        const int vectors = vectors_in(place.columns);
        const int count = place.rows * vectors;
        const auto fold = [&](int i, const std::vector<Term>& terms) {
            const int vector = i % vectors;
            const int first =
                (vector * (along_ ? place.rows : spec_.rows) + i / vectors) * spec_.results;
            const int lanes = along_ ? place.columns - vector * b_.lanes() : b_.lanes();
            for (int t = 0; t < spec_.results; ++t) place.folds->add(first + t, terms[t], lanes);
        };
        // Without steps to interleave, terms are folded at once, which spares registers.
        const bool at_once = place.folds != nullptr && spec_.steps.empty();
        std::vector<std::vector<Term>> terms;
        for (int i = 0; i < count; ++i) {
            terms.push_back(evaluate(place, i / vectors, i % vectors));
            if (at_once) fold(i, terms[i]);
        }
        for (int operand = 0; const Step& step : spec_.steps) {
            std::vector<Vec> y(count);
            if (has_operand(step.kind)) {
                const int t = input(Slot::operands + operand++);
                for (int i = 0; i < count; ++i) y[i] = read(place, t, i / vectors, i % vectors);
            }
            b_.side_by_side(count, [&](int i) {
                const Vec x = terms[i][0].product();
                terms[i][0] = {takes_reciprocal(step) ? x * y[i] : apply_step(b_, step, x, y[i]),
                               {}};
            });
        }
        for (int i = 0; i < count && !at_once; ++i) {
            if (place.folds != nullptr) fold(i, terms[i]);
            for (int t = 0; t < spec_.results && place.folds == nullptr; ++t) {
                const Run run = run_at(place, t, i / vectors, i % vectors);
                const Vec value = terms[i][t].product();
                spec_.tensors[t].streamed ? b_.stream(run.address, value) : store(run, value);
            }
        }
        if (place.folds != nullptr) place.folds->end_turn();
    }

    Builder& b_;
    const PassKernel& spec_;
    int tensors_;
    bool along_;  // Whether the columns are folded.
    Int loops_;
    std::array<Vec, 2> parameters_;
    std::vector<bool> reciprocal_;  // By operand.
};

}  // namespace

std::string PassKernel::name() const {
    constexpr std::array folds{"map", "sum", "integer_sum", "product", "maximum", "minimum"};
    constexpr std::array lanes{"", ":repeated", ":strided"};
    std::string name = text("{} {}{}{} loops={}+{} rows={}@{} columns={}+{}@{} results={}",
                            folds[static_cast<int>(fold)], formula.name, blocked ? " blocked" : "",
                            continues ? " continued" : "", kept_loops, loops - kept_loops, rows,
                            row_loop, columns, tail, column_loop, results);
    for (const Access& access : tensors) {
        name += text(" {}={}{}/{:b}/{}{}", static_cast<int>(access.slot), name_of(access.type),
                     lanes[static_cast<int>(access.lanes)], access.moves, access.row_stride,
                     access.streamed     ? ":streamed"
                     : access.prefetched ? ":prefetched"
                                         : "");
    }
    for (const Step& step : steps) name += " " + step.to_string();
    return name;
}

void PassKernel::generate(Builder& b) const { Generator(b, *this).generate(); }

}  // namespace lanewise::cpu::passes
