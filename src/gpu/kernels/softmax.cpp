#include "gpu/kernels/epilogue.hpp"
#include "gpu/kernels/math.hpp"
#include "gpu/kernels/padding.hpp"
#include "gpu/kernels/rows.hpp"
#include "gpu/kernels/streaming.hpp"
#include "gpu/kernels/walk.hpp"

// A row that fits the registers of a work-group is read once. A longer one is read twice.
namespace lanewise::gpu {
namespace {

constexpr Index usual_slots = 16;
constexpr Index most_slots = 32;
constexpr Index coalesced_lanes = 32;
constexpr float lowest = std::numeric_limits<float>::lowest();

// e^x for x up to 88, and 0 from -88 down. It builds the power of two from bits, which is several
// times cheaper than Op::scale. Its error grows with -x, where the result counts for little.
Value exp_moderate(Builder& b, Value x) {
    constexpr float biased = 0x1.8p23F + 127;  // A sum with this has the exponent in its low bits.
    x = b.at_least(x, -88.0F);
    const Value sum = b.fma(x, std::numbers::log2e_v<float>, biased);
    const Value r = b.fma(sum - biased, -std::numbers::ln2_v<float>, x);
    const Value quotient = b.fma(Math{b}.polynomial(r, Math::expm1_coefficients), r, 1.0F);
    return b.fma(quotient, r, 1.0F) * b.shift_left(sum, 23);
}

Rows rows_of(const ops::SoftmaxProblem& problem, const Walk& others, const Target& target) {
    const Layout& dst = problem.dst.layout;
    Rows::Wish wish{.rows = others.size(), .length = dst.size(problem.axis)};
    wish.contiguous = fastest_dim(dst) == problem.axis;
    if (wish.contiguous) {
        wish.vector =
            vector_length(target, problem.src.type, dst.pieces(problem.axis).back().extent);
        wish.sharers = std::max(ceil_div(wish.length, usual_slots),
                                std::min(ceil_div(wish.length, wish.vector), coalesced_lanes));
        wish.columns = most_slots;
    } else {
        wish.vector = vector_length(target, problem.src.type, others.run());
        wish.columns = most_slots / wish.vector;
        wish.sharers = ceil_div(wish.length, wish.columns);
    }
    return {target.device, wish};
}

class SoftmaxKernel {
public:
    SoftmaxKernel(const ops::SoftmaxProblem& problem, const Target& target)
        : problem_(problem),
          others_(problem.dst.layout, problem.axis),
          rows_(rows_of(problem, others_, target)),
          b_(target, problem.gradient ? "softmax_gradient" : "softmax", rows_.groups(),
             rows_.group_size()) {}

    Program program() && {
        if (problem_.gradient) {
            gradient();
        } else if (rows_.turns() == 1) {
            held();
        } else {
            streamed();
        }
        return {"rows: " + rows_.describe(), {b_.finish()}};
    }

private:
    using Values = std::vector<Value>;

    View view(Role role, const Tensor& tensor, const Expr& turn) {
        std::vector<Expr> index = others_.index(rows_.row(b_));
        index[problem_.axis] = rows_.column(turn);
        return view_of(b_, role, tensor, rows_.shape(), index, rows_.row(b_) < others_.size());
    }

    Values read(Role role, const Tensor& tensor, const Expr& turn) {
        return convert(b_, load(b_, view(role, tensor, turn), {.layout = rows_.layout()}), f32)
            .values;
    }

    // With -inf behind the end of the row.
    Values read_logits(const Expr& turn) {
        Values logits = read(Role::src, problem_.src, turn);
        const Expr in_row = rows_.column(turn) < problem_.src.size(problem_.axis);
        for (int slot = 0; slot < std::ssize(logits); ++slot) {
            const Expr inside = at(in_row, point_of(b_, rows_.layout(), Scope::group, slot));
            logits[slot] = b_.select(b_.value(inside), logits[slot], -Math::infinity);
        }
        return logits;
    }

    // The values of function(slot, row).
    template <class Function>
    [[nodiscard]] Values each(const Function& function) const {
        Values values(static_cast<std::size_t>(rows_.rows()) * rows_.columns());
        for (int slot = 0; slot < std::ssize(values); ++slot) {
            values[slot] = function(slot, rows_.row_of(slot));
        }
        return values;
    }

    void write(const Expr& turn, Values values) {
        store_result(b_, problem_, view(problem_.roles.dst, problem_.dst, turn),
                     {.layout = rows_.layout(), .values = std::move(values)});
    }

    // They are never -inf, so that subtracting them from -inf gives no NaN. A NaN among the logits
    // is passed over here, and reaches the sum.
    PerRow peaks_of(const Values& logits) {
        PerRow peaks(rows_.rows(), lowest);
        for (int slot = 0; slot < std::ssize(logits); ++slot) {
            Value& peak = peaks[rows_.row_of(slot)];
            peak = b_.at_least(peak, logits[slot]);
        }
        return peaks;
    }

    Values powers_of(const Values& logits, const PerRow& peaks) {
        return each([&](int slot, int row) { return exp_moderate(b_, logits[slot] - peaks[row]); });
    }

    // What `normalized` needs of the lanes' sums of powers.
    PerRow normalizers(const RunningSums& sums) {
        PerRow totals = rows_.sum(b_, sums.read());
        for (Value& total : totals) {
            if (problem_.masked) total = b_.select(total, Compare::equal, 0.0F, 1.0F, total);
            total = problem_.log ? Math{b_}.log(total) : 1.0F / total;
        }
        return totals;
    }

    // The builder shares the powers with the sum, where it can.
    Values normalized(const Values& logits, const PerRow& peaks, const PerRow& normalizers) {
        return each([&](int slot, int row) {
            const Value shifted = logits[slot] - peaks[row];
            return problem_.log ? shifted - normalizers[row]
                                : exp_moderate(b_, shifted) * normalizers[row];
        });
    }

    void held() {
        const Values logits = read_logits(0);
        const PerRow peaks = rows_.maximum(b_, peaks_of(logits));
        const RunningSums sums(b_, rows_);
        sums.add(powers_of(logits, peaks));
        write(0, normalized(logits, peaks, normalizers(sums)));
    }

    // Each lane sums its powers relative to a logit of its own. That moves only by more than 1 at a
    // time, so the error of each move fades with the next.
    void streamed() {
        const RunningSums sums(b_, rows_);
        std::vector<Variable> bases(rows_.rows());
        for (Variable& base : bases) base = b_.variable(lowest);
        const auto current = [&] {
            PerRow values;
            for (const Variable base : bases) values.push_back(b_.read(base));
            return values;
        };
        const auto move_to = [&](const PerRow& wanted) {
            for (int row = 0; row < rows_.rows(); ++row) {
                sums.scale(row, exp_moderate(b_, b_.read(bases[row]) - wanted[row]));
                b_.assign(bases[row], wanted[row]);
            }
        };

        b_.loop(rows_.turns(), [&](const Expr& turn) {
            const Values logits = read_logits(turn);
            PerRow next = peaks_of(logits);
            for (int row = 0; const Value base : current()) {
                next[row] = b_.select(next[row] - base, Compare::greater, 1.0F, next[row], base);
                ++row;
            }
            move_to(next);
            sums.add(powers_of(logits, next));
        });
        const PerRow peaks = rows_.maximum(b_, current());
        move_to(peaks);
        const PerRow factors = normalizers(sums);
        b_.loop(rows_.turns(), [&](const Expr& turn) {
            write(turn, normalized(read(Role::src, problem_.src, turn), peaks, factors));
        });
    }

    void gradient() {
        const Tensor& forward_dst = *problem_.extra(Role::forward_dst);
        Values g;
        Values y;
        const auto read_both = [&](const Expr& turn) {
            g = read(Role::dst_gradient, problem_.src, turn);
            y = read(Role::forward_dst, forward_dst, turn);
        };
        const RunningSums sums(b_, rows_);
        b_.loop(rows_.turns(), [&](const Expr& turn) {
            read_both(turn);
            sums.add(problem_.log ? g : each([&](int slot, int) { return y[slot] * g[slot]; }));
        });
        const PerRow totals = rows_.sum(b_, sums.read());
        b_.loop(rows_.turns(), [&](const Expr& turn) {
            if (rows_.turns() > 1) read_both(turn);
            write(turn, each([&](int slot, int row) {
                      if (!problem_.log) return y[slot] * (g[slot] - totals[row]);
                      return b_.fma(Math{b_}.apply(exp(), y[slot], {}), 0.0F - totals[row],
                                    g[slot]);
                  }));
        });
    }

    const ops::SoftmaxProblem& problem_;
    Walk others_;
    Rows rows_;
    Builder b_;
};

}  // namespace

Program compile(const ops::SoftmaxProblem& problem, const Target& target) {
    Program program = SoftmaxKernel(problem, target).program();
    zero_padding(program, target, problem.roles.dst, problem.dst);
    return program;
}

}  // namespace lanewise::gpu
