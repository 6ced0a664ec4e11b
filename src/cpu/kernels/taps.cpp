#include "cpu/kernels/taps.hpp"

#include "core/text.hpp"
#include "core/types.hpp"
#include "cpu/kernels/odd_widths.hpp"
#include "cpu/kernels/reduction.hpp"
#include "cpu/kernels/window.hpp"

// Indices are compared as if their bits were f32, which orders them as integers. A negative one is
// then NaN, down to above -2^23.
namespace lanewise::cpu {

using namespace jit;

namespace {

using Access = TapKernel::Access;
using Arguments = TapKernel::Arguments;
using Axis = TapKernel::Axis;
using Entry = TapKernel::Entry;
using Mode = TapKernel::Mode;
using Strides = TapKernel::Strides;
using Taps = TapKernel::Taps;

bool copies(const TapKernel& kernel) {
    return std::ranges::max(kernel.taps, {}, &Taps::most).most <= 1;
}

// Whether a result is one of the elements of src, and so needs no rounding.
bool picks(const TapKernel& kernel) {
    return kernel.mode == Mode::maximum && !kernel.epilogue && kernel.dst.type == kernel.src.type;
}

// Whether nothing is converted, as for one tap. The bits of u8 are ordered as f32, and the low byte
// of -inf is 0.
bool keeps_bits(const TapKernel& kernel) {
    return picks(kernel) && !kernel.indices && (copies(kernel) || kernel.src.type == u8);
}

class TapGenerator {
public:
    TapGenerator(Builder& b, const TapKernel& kernel)
        : b_(b),
          kernel_(kernel),
          lists_(kernel.mode == Mode::weighted_sum || kernel.codes || kernel.indices),
          reads_bits_(keeps_bits(kernel) || kernel.exact),
          has_operands_(kernel.epilogue && kernel.epilogue->views() > 1) {}

    void generate() {
        if (kernel_.hasty) checksums_ = {b_.vector_variable(1.0F), b_.vector_variable(1.0F)};
        if (kernel_.one_tile && kernel_.rest > 0) {
            for (const int lanes : {kernel_.step, kernel_.rest})
                b_.when(b_.argument(&Arguments::lanes) == lanes, [&] { planes(lanes); });
        } else {
            planes(kernel_.step);
        }
        if (!kernel_.hasty) return;
        const Vec checksum = b_.reduce(checksums_[0] + checksums_[1], std::plus());
        b_.store(b_.argument(&Arguments::checksum), checksum, {f32, 1});
    }

private:
    // Pointers into the tensors.
    struct Place {
        Int src;
        Int codes;
        Int dst;
        Int indices;
    };

    Int stride(const Address& strides, Index Strides::* tensor) {
        return b_.load_scalar(Builder::member(strides, tensor));
    }

    template <class Member>
    Address field(int axis, Member Axis::* member) {
        const Address axes = b_.argument_address(&Arguments::axes);
        return Builder::member(axes.plus(axis * Index{sizeof(Axis)}), member);
    }

    Int lane_stride(const std::optional<Access>& access, Index Strides::* tensor) {
        if (!access) return 0;
        if (!access->strided) return bytes_of(access->type);
        return stride(b_.argument_address(&Arguments::lane), tensor);
    }

    Int plane_stride(Index Strides::* tensor) {
        return stride(b_.argument_address(&Arguments::plane), tensor);
    }

    // Moves src and the codes.
    Place moved(Place at, Int times, const Address& strides) {
        at.src = at.src + times * stride(strides, &Strides::src);
        at.codes = at.codes + times * stride(strides, &Strides::codes);
        return at;
    }

    void planes(int lanes) {
        lanes_ = lanes;
        const bool is_lone = kernel_.lone_rest && lanes == kernel_.rest;
        const IntVariable done = b_.variable(0);
        for (const int count : is_lone ? std::array{1, 0} : kernel_.planes) {
            if (count == 0) continue;
            b_.loop(done <= b_.argument(&Arguments::planes) - count, [&] {
                const Place start{
                    b_.argument(&Arguments::src), b_.argument(&Arguments::codes),
                    b_.argument(&Arguments::dst) + done * plane_stride(&Strides::dst),
                    b_.argument(&Arguments::indices) + done * plane_stride(&Strides::indices)};
                src_planes_ = multiples(plane_stride(&Strides::src), count);
                entries_[0] = b_.load_scalar(field(0, &Axis::table));
                outputs(
                    1, at_first_tap(0, moved(start, done, b_.argument_address(&Arguments::plane))));
                done += count;
            });
        }
    }

    Place at_first_tap(int axis, const Place& corner) {
        const Int first = kernel_.taps[axis].most == 0
                              ? outputs_[axis]
                              : b_.load_scalar(Builder::member(entries_[axis], &Entry::first));
        return moved(corner, first, field(axis, &Axis::next));
    }

    // It counts the outputs only where their numbers are of use.
    void outputs(int axis, Place at) {
        if (axis == 3) return all_lanes(at);
        const Int count = b_.load_scalar(field(axis, &Axis::outputs));
        const Address pitch = field(axis, &Axis::pitch);
        const IntVariable entry = b_.variable(b_.load_scalar(field(axis, &Axis::table)));
        const IntVariable dst = b_.variable(at.dst);
        std::optional<IntVariable> indices;
        std::optional<IntVariable> out;
        if (kernel_.indices) at.indices = *(indices = b_.variable(at.indices));
        if (kernel_.taps[axis].most == 0 || has_operands_) outputs_[axis] = *(out = b_.variable(0));
        entries_[axis] = entry;
        at.dst = dst;
        b_.loop(out ? *out < count : entry < entry + count * b_.load_scalar(pitch), [&] {
            outputs(axis + 1, at_first_tap(axis, at));
            if (kernel_.taps[axis].most > 0) entry += b_.load_scalar(pitch);
            dst += stride(field(axis, &Axis::next), &Strides::dst);
            if (indices) *indices += stride(field(axis, &Axis::next), &Strides::indices);
            if (out) *out += 1;
        });
    }

    void all_lanes(const Place& at) {
        if (kernel_.one_tile) return tile(at, 0);
        const IntVariable done = b_.variable(0);
        const Int lanes = b_.argument(&Arguments::lanes);
        lanes_ = kernel_.step;
        b_.loop(done <= lanes - kernel_.step, [&] {
            tile(at, done);
            done += kernel_.step;
        });
        lanes_ = kernel_.rest;
        if (lanes_ > 0) b_.when(done < lanes, [&] { tile(at, done); });
    }

    // Of one plane of the tile. Its vectors are numbered plane by plane.
    [[nodiscard]] int vectors() const {
        return static_cast<int>(ceil_div(used_lanes(), b_.lanes()));
    }
    [[nodiscard]] int tile_size() const { return static_cast<int>(src_planes_.size()) * vectors(); }

    [[nodiscard]] Elements elements(DataType type, int number) const {
        return {type, std::min(b_.lanes(), used_lanes() - number % vectors() * b_.lanes())};
    }

    Vec read_src(const Place& at, int number) {
        const Int lane = in_words() ? 4 : lane_stride(kernel_.src, &Strides::src);
        const Int along = lane * (Index{number % vectors()} * b_.lanes());
        const Int plane = src_planes_[number / vectors()];
        const Address address = along.is_known() ? Address(at.src, plane, along.value())
                                                 : Address(at.src + along, plane, 0);
        if (in_words()) return as_unsigned(b_.load(address, elements(s32, number)));
        const Elements which = elements(kernel_.src.type, number);
        return reads_bits_ ? b_.gather(address, lane, which) : b_.gather_f32(address, lane, which);
    }

    // Whether each lane has four bytes, whose maxima it takes at once.
    [[nodiscard]] bool in_words() const {
        return picks(kernel_) && !copies(kernel_) && is_int8(kernel_.src.type) &&
               !kernel_.indices && !kernel_.pads && !kernel_.src.strided && !kernel_.dst.strided &&
               lanes_ % 4 == 0;
    }

    [[nodiscard]] int used_lanes() const { return in_words() ? lanes_ / 4 : lanes_; }

    // Between s8 and the u8 of the same order.
    Vec as_unsigned(Vec words) {
        return kernel_.src.type == s8 ? b_.bit_xor(words, Vec::from_bits(0x80808080)) : words;
    }

    // The vectors must come in order, since it moves on from plane to plane.
    Vec read_codes(Place& at, int number) {
        const int vector = number % vectors();
        if (number > 0 && vector == 0) at.codes = at.codes + plane_stride(&Strides::codes);
        const Int lane = lane_stride(kernel_.codes, &Strides::codes);
        const Address address(at.codes, lane * (Index{vector} * b_.lanes()), 0);
        const Elements which = elements(kernel_.codes->type, number);
        return which.type == s64 ? load_low_halves(b_, address, which.count)
                                 : b_.gather(address, lane, which);
    }

    void tile(const Place& pixel, Int lane) {
        const auto at_lane = [&](Int start, const std::optional<Access>& access, auto tensor) {
            return lane.is_known() ? start : start + lane * lane_stride(access, tensor);
        };
        const Place at{at_lane(pixel.src, kernel_.src, &Strides::src),
                       at_lane(pixel.codes, kernel_.codes, &Strides::codes),
                       at_lane(pixel.dst, kernel_.dst, &Strides::dst),
                       at_lane(pixel.indices, kernel_.indices, &Strides::indices)};
        std::vector<Vec> values = combine(at);
        if (kernel_.indices) {
            store(at.indices, *kernel_.indices, &Strides::indices,
                  {indices_.begin(), indices_.end()});
        }
        if (!kernel_.epilogue) return store(at.dst, kernel_.dst, &Strides::dst, values);

        const auto row_offset = [&](int view, const Address& record, int plane) {
            if (view == 0) return pixel.dst + plane_stride(&Strides::dst) * plane;
            return outputs_[1] * b_.load_scalar(Builder::member(record, &View::line_stride)) +
                   outputs_[2] * b_.load_scalar(Builder::member(record, &View::row_stride));
        };
        prefetch_dst(at.dst);
        kernel_.epilogue->generate(b_, {tile_size() / vectors(), lanes_, std::move(values),
                                        b_.argument(&Arguments::views), lane, row_offset});
    }

    std::vector<Vec> combine(const Place& start) {
        results_.clear();
        indices_.clear();
        if (kernel_.blocked) blocks_.emplace(b_, Reduction::sum, tile_size(), true);
        if (kernel_.mode == Mode::route && kernel_.indices)
            code_range_ = b_.broadcast(b_.argument_address(&Arguments::code_range));
        const auto may_skip = [](Taps taps) {
            return taps.most == Taps::any || (taps.most > 0 && taps.least == 0);
        };
        if (std::ranges::any_of(kernel_.taps, may_skip)) start_empty(start);
        taps(0, start, std::nullopt);

        const std::optional<Vec> scale =
            kernel_.mode == Mode::scaled_sum ? first_values() : std::nullopt;
        std::vector<Vec> values;
        for (int i = 0; i < tile_size(); ++i) {
            Vec value = blocks_ ? blocks_->result(i) : results_[i];
            if (kernel_.exact) value = b_.to_f32(value);
            values.push_back(scale ? value * *scale : value);
        }
        return values;
    }

    // Otherwise the first tap makes the variables. Either way it wins a window of -inf.
    void start_empty(Place start) {
        const bool routes = kernel_.mode == Mode::route;
        for (int i = 0; i < tile_size() && !blocks_; ++i)
            results_.push_back(b_.vector_variable(in_words() ? 0 : identity_of(reduction())));
        if (!kernel_.indices) return;
        const Vec first = routes ? Vec() : first_values().value_or(Vec());
        for (int i = 0; i < tile_size(); ++i) indices_.push_back(b_.vector_variable(first));
        if (routes || !kernel_.codes) return;
        Int taps = 1;
        for (int axis = 0; axis < 3; ++axis) {
            if (kernel_.taps[axis].most > 1) taps = taps * count(axis);
        }
        b_.when(taps > 0, [&] {
            for (int i = 0; i < tile_size(); ++i)
                indices_[i].set(b_.integer_add(indices_[i], read_codes(start, i)));
        });
    }

    [[nodiscard]] Reduction reduction() const {
        if (kernel_.mode != Mode::maximum) return Reduction::sum;
        return kernel_.hasty || !is_float(kernel_.src.type) ? Reduction::quick_maximum
                                                            : Reduction::maximum;
    }

    Int count(int axis) { return b_.load_scalar(Builder::member(entries_[axis], &Entry::count)); }

    // The value of a tap so far, with that of one more axis.
    Vec join(std::optional<Vec> outer, const Address& address) {
        const Vec value = b_.broadcast(address);
        if (!outer) return value;
        return kernel_.codes || kernel_.indices ? b_.integer_add(*outer, value) : *outer * value;
    }

    std::optional<Vec> first_values() {
        std::optional<Vec> value;
        for (int axis = 0; axis < 3; ++axis) {
            if (kernel_.taps[axis].most > 0) value = join(value, {entries_[axis], sizeof(Entry)});
        }
        return value;
    }

    void taps(int axis, Place at, std::optional<Vec> value) {
        if (axis == 3) return take(at, value);
        const Taps known = kernel_.taps[axis];
        if (known.most == 0) return taps(axis + 1, at, value);
        const auto visit = [&](const Place& tap, const Address& entry) {
            taps(axis + 1, tap, lists_ ? join(value, entry.plus(sizeof(Entry))) : value);
        };
        const Address step = field(axis, &Axis::tap);
        if (known.most != Taps::any) {
            const std::function<void(int, Place)> from = [&](int number, Place tap) {
                const Int present = number < known.least ? known.least : count(axis);
                b_.when(present > number, [&] {
                    if (number > 0) tap = moved(tap, 1, step);
                    visit(tap, {entries_[axis], number * f32_bytes});
                    if (number + 1 < known.most) from(number + 1, tap);
                });
            };
            return from(0, at);
        }

        std::optional<IntVariable> codes;
        if (kernel_.codes) at.codes = *(codes = b_.variable(at.codes));
        const Int codes_step = stride(step, &Strides::codes);
        const Walk along{count(axis), stride(step, &Strides::src), lists_ ? f32_bytes : 0};
        const auto body = [&](Pointers tap, int /*step*/) {
            visit({tap.src, at.codes, at.dst, at.indices}, tap.dst);
            if (codes) *codes += codes_step;
        };
        const auto inner = std::span(kernel_.taps).subspan(axis + 1);
        if (blocks_ && std::ranges::count(inner, Taps::any, &Taps::most) == 0) {
            blocks_->collect({at.src, entries_[axis]}, along, {1}, body);
        } else {
            walk(b_, {at.src, entries_[axis]}, along, {1}, body);
        }
    }

    void take(Place at, std::optional<Vec> value) {
        const Vec code = value.value_or(Vec());
        Vec previous;
        for (int i = 0; i < tile_size(); ++i) {
            const Vec x = read_src(at, i);
            if (kernel_.mode == Mode::weighted_sum && value) {
                add_product(i, x, *value);
            } else if (kernel_.mode == Mode::route) {
                add(i, routed(x, read_codes(at, i), code, i));
            } else {
                if (kernel_.indices)
                    challenge(x, kernel_.codes ? b_.integer_add(read_codes(at, i), code) : code, i);
                add(i, x);
            }
            if (!kernel_.hasty) continue;

            // One product looks for NaN in two vectors.
            const VecVariable& checksum = checksums_[i / 2 % 2];
            if (i % 2 == 1) checksum.set(b_.fma(previous, x, checksum));
            if (i % 2 == 0 && i + 1 == tile_size()) checksum += x;
            previous = x;
        }
    }

    void add(int i, Vec term) {
        if (blocks_) return blocks_->add(i, term);
        if (i == std::ssize(results_)) return results_.push_back(b_.vector_variable(term));
        if (in_words()) return results_[i].set(b_.byte_maximum(results_[i], term));
        results_[i].set(kernel_.exact ? b_.integer_add(results_[i], term)
                                      : cpu::combine(b_, reduction(), results_[i], term));
    }

    void add_product(int i, Vec x, Vec weight) {
        if (blocks_) return blocks_->add_product(i, x, weight);
        if (i == std::ssize(results_)) return add(i, x * weight);
        results_[i].set(b_.fma(x, weight, results_[i]));
    }

    Vec routed(Vec x, Vec given, Vec code, int i) {
        if (!kernel_.indices) return b_.select(given, Compare::equal, code, x, 0.0F);
        if (i == std::ssize(indices_)) indices_.push_back(b_.vector_variable(0.0F));
        const Vec left = b_.integer_add(given, code);
        indices_[i].set(b_.select(left, Compare::less, code_range_, left, indices_[i]));
        return b_.select(left, Compare::less, code_range_, x, 0.0F);
    }

    void challenge(Vec x, Vec code, int i) {
        if (i == std::ssize(indices_)) return indices_.push_back(b_.vector_variable(code));
        indices_[i].set(b_.select(x, Compare::greater, results_[i], code, indices_[i]));
        if (is_float(kernel_.src.type) && !kernel_.hasty) {
            indices_[i].set(b_.select(x, Compare::not_equal, x, code, indices_[i]));
        }
    }

    void prefetch_dst(Int first) {
        if (!kernel_.streams || kernel_.bypasses) return;
        for (Index done = 0; done < lanes_ * bytes_of(kernel_.dst.type); done += cache_line)
            b_.prefetch({first, store_lead + done}, 1);
    }

    // To dst or to the indices.
    void store(Int first, Access access, Index Strides::* tensor, const std::vector<Vec>& values) {
        const bool is_dst = tensor == &Strides::dst;
        const Int lane = in_words() ? 4 : lane_stride(access, tensor);
        const Int next = plane_stride(tensor);
        const int lanes = kernel_.pads ? kernel_.step : used_lanes();
        for (int plane = 0; plane < tile_size(); plane += vectors(), first = first + next) {
            if (is_dst) prefetch_dst(first);
            if (access.type == s64 && access.strided) {
                scatter_widened(first, lane, std::span(values).subspan(plane, vectors()));
                continue;
            }
            for (int done = 0; done < lanes; done += b_.lanes()) {
                const Address at(first, lane * done, 0);
                const Elements which{access.type, std::min(b_.lanes(), lanes - done)};
                Vec value = done < lanes_ ? values[plane + done / b_.lanes()] : b_.splat(0);
                if (lanes > lanes_) value = b_.keep_first(lanes_ - done, value, b_.splat(0));
                if (in_words()) {
                    b_.store(at, as_unsigned(value), {s32, which.count});
                } else if (is_dst && kernel_.bypasses) {
                    b_.stream(at, value);
                } else if (access.type == s64) {
                    store_widened(b_, at, value, which.count);
                } else if (!is_dst || keeps_bits(kernel_)) {
                    b_.scatter(at, lane, value, which);
                } else if (picks(kernel_) && access.type == bf16) {
                    b_.scatter(at, lane, b_.shift_right_logical(value, 16), which);
                } else {
                    b_.scatter_f32(at, lane, value, which);
                }
            }
        }
    }

    // As s64 that lie apart.
    void scatter_widened(Int first, Int lane, std::span<const Vec> values) {
        const Int narrow = b_.scratch(vectors() * b_.vector_bytes());
        for (int v = 0; v < vectors(); ++v) b_.store({narrow, v * b_.vector_bytes()}, values[v]);
        walk(b_, {narrow, first}, {lanes_, f32_bytes, lane}, {8, lanes_ % 8},
             [&](Pointers at, int step) {
                 for (Index i = 0; i < step; ++i, at.dst = at.dst + lane) {
                     b_.store_scalar(at.dst, b_.load_scalar({at.src, i * f32_bytes}, f32_bytes));
                 }
             });
    }

    Builder& b_;
    const TapKernel& kernel_;
    bool lists_;  // Whether each tap has a value.
    bool reads_bits_;
    bool has_operands_;
    std::vector<VecVariable> checksums_;

    // The output that is being generated, by axis.
    std::array<Int, 3> outputs_;
    std::array<Int, 3> entries_;

    // And its tile.
    std::vector<Int> src_planes_;  // From the first.
    int lanes_ = 0;
    std::vector<VecVariable> results_;
    std::optional<Accumulators> blocks_;  // In their place, if the sums are blocked.
    std::vector<VecVariable> indices_;
    Vec code_range_;
};

}  // namespace

std::string TapKernel::name() const {
    constexpr std::array modes{"scaled", "weighted", "max", "route"};
    std::string line = text("taps_{}{}{}", hasty ? "hasty_" : "", exact ? "exact_" : "",
                            modes[static_cast<int>(mode)]);
    for (const auto [most, least] : taps)
        line += most == Taps::any ? "_n" : text("_{}to{}", least, most);
    line += text("_{}{}{}_planes{}n+{}{}{}{}{}", step, one_tile ? "or" : "n+", rest, planes[0],
                 planes[1], lone_rest ? "_lone" : "", pads ? "_padded" : "",
                 bypasses  ? "_bypass"
                 : streams ? "_stream"
                           : "",
                 blocked ? "_blocked" : "");
    for (const auto& [role, access] : {std::pair("src", std::optional(src)),
                                       {"codes", codes},
                                       {"indices", indices},
                                       {"dst", dst}}) {
        if (!access) continue;
        line += text(" {}={}{}", role, name_of(access->type), access->strided ? ":strided" : "");
    }
    return epilogue ? line + ' ' + epilogue->name() : line;
}

void TapKernel::generate(Builder& b) const { TapGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
