#include "cpu/kernels/epilogue.hpp"

#include <utility>

#include "core/epilogue.hpp"
#include "cpu/gemm/layouts.hpp"
#include "cpu/kernels/steps.hpp"

namespace lanewise::cpu {

using namespace jit;

namespace {

// Applies steps that have no operand to a tile. Short ones are written out for every vector. Long
// ones become a loop over a copy on the stack, so that the code does not grow with the tile.
class Mapper {
public:
    Mapper(Builder& b, std::vector<Vec>& values) : b_(b), values_(values) {}

    void map(std::span<const Step> steps) {
        constexpr int longest_unrolled = 8;
        int operations = 0;
        for (const Step& step : steps) operations += operations_of(step);
        const auto apply = [&](Vec x) {
            for (const Step& step : steps) x = apply_step(b_, step, x);
            return x;
        };
        if (operations <= longest_unrolled) {
            for (Vec& value : values_) value = apply(value);
            return;
        }

        // A function holds up to eight registers.
        const Index count = std::ssize(values_);
        const Index turns = ceil_div(count, b_.target().vector_registers / 8);
        const auto width = static_cast<int>(ceil_div(count, turns));
        if (turns == 1) {
            b_.side_by_side(width, [&](int i) { values_[i] = apply(values_[i]); });
            return;
        }

        const Index size = b_.vector_bytes();
        if (copy_.is_known()) copy_ = b_.scratch(turns * width * size);
        for (Index i = 0; i < turns * width; ++i) b_.store({copy_, i * size}, values_[i % count]);
        const IntVariable at = b_.variable(copy_);
        b_.loop(at < copy_ + count * size, [&] {
            b_.side_by_side(
                width, [&](int i) { b_.store({at, i * size}, apply(b_.load({at, i * size}))); });
            at += width * size;
        });
        for (Index i = 0; i < count; ++i) values_[i] = b_.load({copy_, i * size});
    }

private:
    Builder& b_;
    std::vector<Vec>& values_;
    Int copy_;
};

}  // namespace

// Reads and writes the part of one view that lies under a tile, row after row.
class EpilogueSpec::Cursor {
public:
    Cursor(Builder& b, const Tile& tile, int view, Access access)
        : b_(b),
          tile_(tile),
          view_(view),
          access_(access),
          record_(tile.views, view * Index{sizeof(View)}) {
        if (access.lanes == Lanes::adjacent) stride_ = bytes_of(access.type);
        if (access.lanes == Lanes::strided || access.lanes == Lanes::blocked)
            stride_ = field(&View::column_stride);
        lane_stride_ = access.lanes == Lanes::blocked ? bytes_of(access.type) : stride_;
        origin_ = field(&View::data) + tile.first_column * stride_;
        row_ = origin_;
    }

    void seek(int row) {
        if (!access_.repeats_rows) row_ = origin_ + tile_.row_offset(view_, record_, row);
    }

    [[nodiscard]] Vec read(int column) const {
        if (access_.lanes == Lanes::repeated) return b_.broadcast_f32(row_, access_.type);
        return b_.gather_f32(address(column), lane_stride_, elements(column));
    }

    // `value` is f32, unless it has the view's type already. The rest of a last block is padding.
    void write(int column, Vec value, bool converted) const {
        Elements written = elements(column);
        if (access_.lanes == Lanes::blocked && written.count < b_.lanes())
            value = b_.keep_first(std::exchange(written.count, b_.lanes()), value, 0.0F);
        if (converted) {
            b_.scatter(address(column), lane_stride_, value, written);
        } else {
            b_.scatter_f32(address(column), lane_stride_, value, written);
        }
    }

private:
    template <class Member>
    Int field(Member View::* member) {
        return b_.load_scalar(Builder::member(record_, member));
    }

    [[nodiscard]] Address address(int column) const { return {row_, stride_ * column, 0}; }

    [[nodiscard]] Elements elements(int column) const {
        return {access_.type, std::min(b_.lanes(), tile_.columns - column)};
    }

    Builder& b_;
    const Tile& tile_;
    int view_;
    Access access_;
    Address record_;
    Int stride_;
    Int lane_stride_;
    Int origin_;
    Int row_;
};

std::vector<const Tensor*> epilogue_tensors(const ops::Problem& problem) {
    std::vector<const Tensor*> tensors{&problem.dst};
    for (const Step& step : problem.epilogue) {
        if (has_operand(step.kind)) tensors.push_back(&step.operand);
    }
    return tensors;
}

EpilogueSpec::EpilogueSpec(DataType sum, const ops::Problem& problem, int column_dim)
    : sum_(sum), fuses_(problem.may_fuse_steps()) {
    for (const Step& step : problem.epilogue) steps_.push_back({step.kind, {}, step.parameters});

    // The conversion to u8 rectifies by itself.
    if (problem.dst.type == u8 && !steps_.empty() && steps_.back().kind == Step::Kind::relu)
        steps_.pop_back();
    for (const Tensor* tensor : epilogue_tensors(problem)) {
        Access access{.type = tensor->type, .repeats_rows = tensor != &problem.dst};
        for (int dim = 0; dim < tensor->rank(); ++dim) {
            if (dim == column_dim && lies_in_whole_vectors(tensor->layout, dim)) {
                access.lanes = Lanes::blocked;
                continue;
            }
            const Index stride = tensor->layout.stride(dim);
            if (dim != column_dim) {
                access.repeats_rows &= stride == 0;
            } else if (!ops::is_contiguous(tensor->layout, dim)) {
                access.lanes = stride == 0 ? Lanes::repeated : Lanes::strided;
            }
        }
        accesses_.push_back(access);
    }
}

std::string EpilogueSpec::name() const {
    std::string name = sum_ == f32 ? "" : "from s32 ";
    const auto append = [&](const Access& access) {
        name += name_of(access.type);
        if (access.lanes == Lanes::repeated) name += ":repeated";
        if (access.lanes == Lanes::strided) name += ":strided";
        if (access.lanes == Lanes::blocked) name += ":blocked";
        if (access.repeats_rows) name += ":row";
    };
    auto operand = accesses_.begin() + 1;
    for (const Step& step : steps_) {
        name += step.to_string();
        if (has_operand(step.kind)) {
            name += '=';
            append(*operand++);
        }
        name += ' ';
    }
    name += fuses_ ? "fused dst=" : "dst=";
    append(accesses_.front());
    return name;
}

double EpilogueSpec::cycles(int lanes) const {
    double total = 0;
    for (const Step& step : steps_) total += 0.5 * operations_of(step);
    for (const Access& access : accesses_) {
        if (!access.repeats_rows) total += access.lanes == Lanes::strided ? 2.0 * lanes : 2.0;
    }
    return total;
}

// Loads a value that repeats only once.
void EpilogueSpec::combine(Builder& b, Tile& tile, const Step& step, int view) const {
    const auto vectors = static_cast<int>(ceil_div(tile.columns, b.lanes()));
    const Access access = accesses_[view];
    const bool reciprocal = takes_reciprocal(step);
    Cursor cursor(b, tile, view, access);
    std::vector<Vec> operand(vectors);
    for (int row = 0; row < tile.rows; ++row) {
        cursor.seek(row);
        for (int v = 0; v < vectors; ++v) {
            if (row == 0 || !access.repeats_rows) {
                const bool known = v > 0 && access.lanes == Lanes::repeated;
                operand[v] = known ? operand[0] : cursor.read(v * b.lanes());
                if (reciprocal && !known) operand[v] = 1.0F / operand[v];
            }
            Vec& value = tile.values[row * vectors + v];
            value = reciprocal ? value * operand[v] : apply_step(b, step, value, operand[v]);
        }
    }
}

bool EpilogueSpec::is_affine(Epilogue::const_iterator step, int view) const {
    using enum Step::Kind;
    return fuses_ && step + 1 != steps_.end() &&
           (step->kind == multiply || takes_reciprocal(*step)) &&
           (step[1].kind == add || step[1].kind == bias) && accesses_[view].repeats_rows &&
           accesses_[view + 1].repeats_rows;
}

void EpilogueSpec::apply_affine(Builder& b, Tile& tile, const Step& step, int view) const {
    const auto vectors = static_cast<int>(ceil_div(tile.columns, b.lanes()));
    const Cursor scales(b, tile, view, accesses_[view]);
    const Cursor shifts(b, tile, view + 1, accesses_[view + 1]);
    Vec scale;
    for (int v = 0; v < vectors; ++v) {
        if (v == 0 || accesses_[view].lanes != Lanes::repeated) {
            scale = scales.read(v * b.lanes());
            if (takes_reciprocal(step)) scale = 1.0F / scale;
        }
        const Vec shift = shifts.read(v * b.lanes());
        for (int row = 0; row < tile.rows; ++row) {
            Vec& value = tile.values[row * vectors + v];
            value = b.fma(value, scale, shift);
        }
    }
}

void EpilogueSpec::generate(Builder& b, Tile tile) const {
    const bool unchanged = steps_.empty() && sum_ == accesses_.front().type;
    if (sum_ != f32 && !unchanged) {
        for (Vec& value : tile.values) value = b.to_f32(value);
    }

    const auto is_binary = [](const Step& step) { return has_operand(step.kind); };
    Mapper mapper(b, tile.values);
    int view = 1;
    for (auto step = steps_.begin(); step != steps_.end();) {
        const auto binary = std::find_if(step, steps_.end(), is_binary);
        mapper.map({step, binary});
        step = binary;
        if (step == steps_.end()) break;
        const int count = is_affine(step, view) ? 2 : 1;
        count == 2 ? apply_affine(b, tile, *step, view) : combine(b, tile, *step, view);
        step += count;
        view += count;
    }

    const auto vectors = static_cast<int>(ceil_div(tile.columns, b.lanes()));
    Cursor dst(b, tile, 0, accesses_.front());
    for (int row = 0; row < tile.rows; ++row) {
        dst.seek(row);
        for (int v = 0; v < vectors; ++v)
            dst.write(v * b.lanes(), tile.values[row * vectors + v], unchanged);
    }
}

}  // namespace lanewise::cpu
