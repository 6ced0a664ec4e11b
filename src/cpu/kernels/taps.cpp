#include "cpu/kernels/taps.hpp"

#include "core/text.hpp"
#include "core/types.hpp"
#include "cpu/kernels/reduction.hpp"
#include "cpu/kernels/window.hpp"

// Indices are compared as if their bits were f32, which orders them as integers. A negative one is
// then NaN, down to above -2^23.
namespace lanewise::cpu {

using namespace jit;

namespace {

class TapGenerator {
public:
    TapGenerator(Builder& b, const TapKernel& kernel)
        : b_(b),
          kernel_(kernel),
          lists_(kernel.mode == Mode::weighted_sum || kernel.codes || kernel.indices) {}

    void generate() {
        if (kernel_.hasty) checksum_ = b_.vector_variable(0.0F);
        outputs(0);
        if (!kernel_.hasty) return;
        b_.store(b_.argument(&Arguments::checksum), b_.reduce(*checksum_, std::plus()), {f32, 1});
    }

private:
    using Access = TapKernel::Access;
    using Arguments = TapKernel::Arguments;
    using Axis = TapKernel::Axis;
    using Entry = TapKernel::Entry;
    using Mode = TapKernel::Mode;
    using Taps = TapKernel::Taps;

    struct Source {
        Int src;
        Int codes;
    };

    void outputs(int axis) {
        if (axis == 3) return all_lanes();
        const auto visit = [&](Int out, Int entry, Int dst_offset) {
            Int first = outputs_[axis] = out;
            if (kernel_.taps[axis] != Taps::same) {
                entries_[axis] = entry;
                first = b_.load_scalar(Builder::member(entries_[axis], &Entry::first));
            }
            const Source from =
                axis > 0 ? sources_[axis - 1]
                         : Source{b_.argument(&Arguments::src), b_.argument(&Arguments::codes)};
            sources_[axis] = {from.src + first * field(axis, &Axis::src),
                              from.codes + first * field(axis, &Axis::codes)};
            dst_offsets_[axis] = dst_offset;
            outputs(axis + 1);
        };
        if (axis == 0) return visit(0, field(0, &Axis::table), 0);
        const IntVariable out = b_.variable(0);
        const IntVariable entry = b_.variable(field(axis, &Axis::table));
        const IntVariable dst_offset = b_.variable(dst_offsets_[axis - 1]);
        b_.loop(out < field(axis, &Axis::outputs), [&] {
            visit(out, entry, dst_offset);
            out += 1;
            entry += field(axis, &Axis::pitch);
            dst_offset += stride_in(b_.argument(&Arguments::views), axis);
        });
    }

    template <class Member>
    Int field(int axis, Member Axis::* member) {
        const Address axes = b_.argument_address(&Arguments::axes);
        return b_.load_scalar(Builder::member(axes.plus(axis * Index{sizeof(Axis)}), member));
    }

    // Along the second or the third axis.
    Int stride_in(const Address& view, int axis) {
        const auto stride = axis == 1 ? &View::line_stride : &View::row_stride;
        return b_.load_scalar(Builder::member(view, stride));
    }

    Int offset_in(const Address& view, int axis) { return outputs_[axis] * stride_in(view, axis); }

    Int count(int axis) { return b_.load_scalar(Builder::member(entries_[axis], &Entry::count)); }

    Int lane_stride(const std::optional<Access>& access, Index Arguments::* stride) {
        if (!access) return 0;
        return access->strided ? b_.argument(stride) : Int(bytes_of(access->type));
    }

    [[nodiscard]] int vectors() const { return static_cast<int>(ceil_div(lanes_, b_.lanes())); }

    [[nodiscard]] Elements elements(DataType type, int vector) const {
        return {type, std::min(b_.lanes(), lanes_ - vector * b_.lanes())};
    }

    Vec read_src(Source at, int vector) {
        const Int stride = lane_stride(kernel_.src, &Arguments::src_lane);
        const Address address(at.src, stride * (Index{vector} * b_.lanes()), 0);
        const Elements which = elements(kernel_.src.type, vector);
        return kernel_.keeps_bits ? b_.gather(address, stride, which)
                                  : b_.gather_f32(address, stride, which);
    }

    Vec read_codes(Source at, int vector) {
        const Int stride = lane_stride(kernel_.codes, &Arguments::codes_lane);
        if (kernel_.codes->type == s64) {
            return load_low_halves({at.codes, stride * (Index{vector} * b_.lanes()), 0},
                                   elements(s32, vector).count);
        }
        return b_.gather({at.codes, stride * (Index{vector} * b_.lanes()), 0}, stride,
                         elements(kernel_.codes->type, vector));
    }

    // Of so many adjacent s64.
    Vec load_low_halves(Address address, int count) {
        const int half = b_.lanes() / 2;
        const Vec first = b_.load(address, {s32, 2 * std::min(count, half)});
        const Vec second = count > half
                               ? b_.load(address.plus(b_.vector_bytes()), {s32, 2 * (count - half)})
                               : first;
        return b_.permute(b_.interleave_even(first, second, 1),
                          b_.table([&](int lane) { return lane % half * 2 + lane / half; }));
    }

    // As so many adjacent s64. They are not negative.
    void store_widened(Address address, Vec values, int count) {
        const int half = b_.lanes() / 2;
        const Vec mixed =
            b_.permute(values, b_.table([&](int lane) { return lane / 2 + lane % 2 * half; }));
        b_.store(address, b_.interleave_even(mixed, 0.0F, 1), {s32, 2 * std::min(count, half)});
        if (count <= half) return;
        b_.store(address.plus(b_.vector_bytes()), b_.interleave_odd(mixed, 0.0F, 1),
                 {s32, 2 * (count - half)});
    }

    void all_lanes() {
        if (kernel_.one_tile) return tile(0, kernel_.step);
        const IntVariable done = b_.variable(0);
        const Int lanes = b_.argument(&Arguments::lanes);
        b_.loop(done <= lanes - kernel_.step, [&] {
            tile(done, kernel_.step);
            done += kernel_.step;
        });
        if (kernel_.rest > 0) b_.when(done < lanes, [&] { tile(done, kernel_.rest); });
    }

    void tile(Int lane, int lanes) {
        lanes_ = lanes;
        const Source start{
            sources_[2].src + lane * lane_stride(kernel_.src, &Arguments::src_lane),
            sources_[2].codes + lane * lane_stride(kernel_.codes, &Arguments::codes_lane)};
        const bool copies = kernel_.mode == Mode::maximum && !kernel_.indices &&
                            std::ranges::max(kernel_.taps) <= Taps::one;
        Tile tile{.rows = 1, .columns = lanes};
        if (copies) {
            for (int v = 0; v < vectors(); ++v) tile.values.push_back(read_src(start, v));
        } else {
            tile.values = combine(start);
        }
        if (kernel_.indices) store_indices(lane);

        tile.views = b_.argument(&Arguments::views);
        tile.first_column = lane;
        tile.row_offset = [&](int view, const Address& record, int /*row*/) {
            return view == 0 ? dst_offsets_[2] : offset_in(record, 1) + offset_in(record, 2);
        };
        if (const Index bytes = kernel_.streamed_bytes; bytes > 0) {
            const Int dst = b_.load_scalar(Builder::member(tile.views, &View::data)) + lane * bytes;
            for (Index done = 0; done < lanes * bytes; done += cache_line) {
                b_.prefetch({dst, dst_offsets_[2], store_lead + done}, 1);
            }
        }
        kernel_.epilogue.generate(b_, std::move(tile));
    }

    std::vector<Vec> combine(Source start) {
        const bool quick = kernel_.hasty || !is_float(kernel_.src.type);
        const Reduction maximum = quick ? Reduction::quick_maximum : Reduction::maximum;
        results_.emplace(b_, kernel_.mode == Mode::maximum ? maximum : Reduction::sum, vectors(),
                         kernel_.blocked);
        if (kernel_.indices) start_indices(start);
        taps(0, start, std::nullopt);
        const std::optional<Vec> scale =
            kernel_.mode == Mode::scaled_sum ? first_values() : std::nullopt;
        std::vector<Vec> values;
        for (int v = 0; v < vectors(); ++v) {
            values.push_back(scale ? results_->result(v) * *scale : results_->result(v));
        }
        return values;
    }

    // The value of a tap so far, with that of one more axis.
    Vec join(std::optional<Vec> outer, const Address& address) {
        const Vec value = b_.broadcast(address);
        if (!outer) return value;
        return kernel_.codes || kernel_.indices ? b_.integer_add(*outer, value) : *outer * value;
    }

    std::optional<Vec> first_values() {
        std::optional<Vec> value;
        for (int axis = 0; axis < 3; ++axis) {
            if (kernel_.taps[axis] != Taps::same) {
                value = join(value, {entries_[axis], sizeof(Entry)});
            }
        }
        return value;
    }

    void taps(int axis, Source at, std::optional<Vec> value) {
        if (axis == 3) return take(at, value);
        if (kernel_.taps[axis] == Taps::same) return taps(axis + 1, at, value);
        const auto visit = [&](Source tap, const Address& entry) {
            taps(axis + 1, tap, lists_ ? join(value, entry.plus(sizeof(Entry))) : value);
        };
        if (kernel_.taps[axis] == Taps::one) return visit(at, entries_[axis]);
        if (kernel_.taps[axis] != Taps::any) {
            const Int present = count(axis);
            const std::function<void(Index, Source)> from = [&](Index number, Source tap) {
                visit(tap, {entries_[axis], number * f32_bytes});
                if (number + 1 == static_cast<Index>(kernel_.taps[axis])) return;
                b_.when(present > number + 1, [&] {
                    from(number + 1, {tap.src + field(axis, &Axis::src_step),
                                      tap.codes + field(axis, &Axis::codes_step)});
                });
            };
            return b_.when(present > 0, [&] { from(0, at); });
        }

        std::optional<IntVariable> codes;
        if (kernel_.codes) codes = b_.variable(at.codes);
        const Int codes_step = field(axis, &Axis::codes_step);
        const Walk along{count(axis), field(axis, &Axis::src_step), lists_ ? f32_bytes : 0};
        const auto body = [&](Pointers tap, int /*step*/) {
            visit({tap.src, codes ? *codes : at.codes}, tap.dst);
            if (codes) *codes += codes_step;
        };
        if (std::count(kernel_.taps.begin() + axis, kernel_.taps.end(), Taps::any) == 1) {
            results_->collect({at.src, entries_[axis]}, along, {1}, body);
        } else {
            walk(b_, {at.src, entries_[axis]}, along, {1}, body);
        }
    }

    void take(Source at, std::optional<Vec> value) {
        const Vec code = value.value_or(Vec());
        std::optional<Vec> sum;
        for (int v = 0; v < vectors(); ++v) {
            const Vec x = read_src(at, v);
            if (kernel_.mode == Mode::weighted_sum && value) {
                results_->add_product(v, x, *value);
            } else if (kernel_.mode == Mode::route) {
                results_->add(v, routed(x, read_codes(at, v), code, v));
            } else {
                if (kernel_.indices) {
                    challenge(x, kernel_.codes ? b_.integer_add(read_codes(at, v), code) : code, v);
                }
                results_->add(v, x);
            }
            if (kernel_.hasty) sum = sum ? *sum + x : x;
        }
        if (sum) *checksum_ += *sum;
    }

    Vec routed(Vec x, Vec given, Vec code, int v) {
        if (!kernel_.indices) return b_.select(given, Compare::equal, code, x, 0.0F);
        const Vec left = b_.integer_add(given, code);
        indices_[v].set(b_.select(left, Compare::less, code_range_, left, indices_[v]));
        return b_.select(left, Compare::less, code_range_, x, 0.0F);
    }

    void challenge(Vec x, Vec code, int v) {
        indices_[v].set(b_.select(x, Compare::greater, results_->result(v), code, indices_[v]));
        if (is_float(kernel_.src.type) && !kernel_.hasty) {
            indices_[v].set(b_.select(x, Compare::not_equal, x, code, indices_[v]));
        }
    }

    // The first tap wins a window of -inf.
    void start_indices(Source start) {
        const bool routes = kernel_.mode == Mode::route;
        const Vec first = routes ? Vec() : first_values().value_or(Vec());
        indices_.clear();
        for (int v = 0; v < vectors(); ++v) indices_.push_back(b_.vector_variable(first));
        if (routes) code_range_ = b_.broadcast(b_.argument_address(&Arguments::code_range));
        if (routes || !kernel_.codes) return;
        Int taps = 1;
        for (int axis = 0; axis < 3; ++axis) {
            if (kernel_.taps[axis] > Taps::one) taps = taps * count(axis);
        }
        b_.when(taps > 0, [&] {
            for (int v = 0; v < vectors(); ++v) {
                indices_[v].set(b_.integer_add(indices_[v], read_codes(start, v)));
            }
        });
    }

    void store_indices(Int lane) {
        const DataType type = kernel_.indices->type;
        const Int stride = lane_stride(kernel_.indices, &Arguments::indices_lane);
        const Int first = b_.argument(&Arguments::indices) + lane * stride +
                          outputs_[1] * field(1, &Axis::indices) +
                          outputs_[2] * field(2, &Axis::indices);
        if (type != s64 || !kernel_.indices->strided) {
            for (int v = 0; v < vectors(); ++v) {
                const Address at(first, stride * (Index{v} * b_.lanes()), 0);
                type == s64 ? store_widened(at, indices_[v], elements(s32, v).count)
                            : b_.scatter(at, stride, indices_[v], elements(type, v));
            }
            return;
        }
        const Int narrow = b_.scratch(vectors() * b_.vector_bytes());
        for (int v = 0; v < vectors(); ++v) b_.store({narrow, v * b_.vector_bytes()}, indices_[v]);
        walk(b_, {narrow, first}, {lanes_, f32_bytes, stride}, {8, lanes_ % 8},
             [&](Pointers at, int step) {
                 for (Index i = 0; i < step; ++i, at.dst = at.dst + stride) {
                     b_.store_scalar(at.dst, b_.load_scalar({at.src, i * f32_bytes}, f32_bytes));
                 }
             });
    }

    Builder& b_;
    const TapKernel& kernel_;
    bool lists_;  // Whether each tap has a value.
    std::optional<VecVariable> checksum_;

    // The output that is being generated, by axis. The sources are at its first tap.
    std::array<Int, 3> outputs_;
    std::array<Int, 3> entries_;
    std::array<Source, 3> sources_;
    std::array<Int, 3> dst_offsets_;

    // And its tile of lanes.
    int lanes_ = 0;
    std::optional<Accumulators> results_;
    std::vector<VecVariable> indices_;
    Vec code_range_;
};

}  // namespace

std::string TapKernel::name() const {
    constexpr std::array modes{"scaled", "weighted", "max", "route"};
    std::string line = text("taps_{}{}{}_", hasty ? "hasty_" : "", keeps_bits ? "bits_" : "",
                            modes[static_cast<int>(mode)]);
    for (const Taps each : taps) line += "-123n"[static_cast<int>(each)];
    line += text("_{}{}_stream{}{}", step, one_tile ? "" : text("n+{}", rest), streamed_bytes,
                 blocked ? "_blocked" : "");
    for (const auto& [role, access] :
         {std::pair("src", std::optional(src)), {"codes", codes}, {"indices", indices}}) {
        if (!access) continue;
        line += text(" {}={}{}", role, name_of(access->type), access->strided ? ":strided" : "");
    }
    return line + ' ' + epilogue.name();
}

void TapKernel::generate(Builder& b) const { TapGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
