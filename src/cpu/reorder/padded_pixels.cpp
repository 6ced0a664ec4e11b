#include "core/text.hpp"
#include "core/types.hpp"
#include "cpu/kernels/walk.hpp"
#include "cpu/reorder/strategies.hpp"

// Gives each pixel of up to three bytes a word of its own, as a first layer's dot products want it.
namespace lanewise::cpu {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

constexpr int word_bytes = 4;

struct PadPixels {
    struct Arguments {
        const std::byte* src = nullptr;
        std::byte* dst = nullptr;
        Index pixels = 0;
        Index channel_stride = 0;
    };

    int channels = 0;
    bool planar = false;  // Whether a channel's pixels are adjacent, and not a pixel's channels.

    [[nodiscard]] std::string name() const {
        return text("pad {} {} bytes to words", channels, planar ? "planar" : "woven");
    }

    void generate(Builder& b) const {
        const Int stride = b.argument(&Arguments::channel_stride);
        const Walk pixels{b.argument(&Arguments::pixels), planar ? 1 : channels, word_bytes};
        walk(b, {b.argument(&Arguments::src), b.argument(&Arguments::dst)}, pixels, {b.lanes(), 1},
             [&](Pointers at, int count) {
                 const Vec words = planar || count == 1 ? join_channels(b, at.src, stride, count)
                                   : channels == 2      ? b.load(at.src, {bf16})
                                                        : spread_triples(b, at.src);
                 b.store(at.dst, words, {s32, count});
             });
    }

    Vec join_channels(Builder& b, Int src, Int stride, int count) const {
        Vec words = b.load(src, {u8, count});
        for (int channel = 1; channel < channels; ++channel) {
            const Vec bytes = b.load(src + stride * channel, {u8, count});
            words = b.bit_or(words, b.shift_left(bytes, 8 * channel));
        }
        return words;
    }

    // Four pixels take three words, which then move to the four lanes that are to hold them.
    static Vec spread_triples(Builder& b, Int src) {
        const Vec words = b.load(src, {s32, 3 * b.lanes() / 4});
        const Vec quads = b.permute(words, b.table([](int lane) { return lane - lane / 4; }));
        const Vec pixels = b.permute_bytes(quads, [](int byte) { return byte - byte / 4; });
        return b.bit_and(pixels, Vec::from_bits(0xFFFFFF));
    }
};

// Where the pixels of src lie, if those of an image are one stride apart.
struct Pixels {
    explicit Pixels(const Layout& layout) : channel_stride(layout.stride(1)) {
        for (int dim = layout.rank() - 1; dim >= 2; --dim) {
            if (layout.size(dim) == 1) continue;
            if (count == 1) stride = layout.stride(dim);
            is_run = is_run && checked_multiply_add(count, stride) == layout.stride(dim);
            count *= layout.size(dim);
        }
    }

    Index channel_stride;
    Index count = 1;
    Index stride = 1;
    bool is_run = true;
};

double cycles_of(const ops::ReorderProblem& problem, const Planner& planner) {
    return static_cast<double>(problem.dst.bytes()) * 2 / planner.target().core.l2_bandwidth;
}

class PaddedPixels final : public Routine {
public:
    PaddedPixels(const ops::ReorderProblem& problem, Planner& planner)
        : images_{problem.src.size(0), problem.src.layout.stride(0), problem.dst.layout.stride(0)},
          pixels_(problem.src.layout),
          cycles_(cycles_of(problem, planner)),
          kernel_(planner.kernel(
              PadPixels{static_cast<int>(problem.src.size(1)), pixels_.stride == 1})) {}

    void run(const Buffers& buffers, const Team& team) const override {
        const Index per_image = ceil_div(pixels_.count, task_pixels);
        team.for_each(
            images_.count * per_image, team.workers_for(cycles_),
            [&](Index task, std::byte* /*scratch*/) {
                const Index image = task / per_image;
                const Index first = task % per_image * task_pixels;
                kernel_({buffers.src + image * images_.src + first * pixels_.stride,
                         buffers.dst + image * images_.dst + first * word_bytes,
                         std::min(task_pixels, pixels_.count - first), pixels_.channel_stride});
            });
    }

    [[nodiscard]] std::string describe() const override {
        return text("runs of {} pixels", task_pixels);
    }

private:
    static constexpr Index task_pixels = 4096;

    Sweep images_;
    Pixels pixels_;
    double cycles_;
    KernelRef<PadPixels::Arguments> kernel_;
};

Offer offer(const ops::ReorderProblem& problem, const Planner& planner) {
    const Tensor& src = problem.src;
    if (!is_int8(src.type) || problem.dst.type != src.type || src.rank() < 3 ||
        src.size(1) >= word_bytes || !src.layout.is_strided() ||
        problem.dst.layout != Layout::channels_blocked(src.shape(), word_bytes)) {
        return decline("it does not pad pixels of bytes to words");
    }
    const Pixels pixels(src.layout);
    const bool woven = pixels.channel_stride == 1 && pixels.stride == src.size(1);
    if (!pixels.is_run || (pixels.stride != 1 && !woven)) return decline("src has gaps");
    return {.cycles = cycles_of(problem, planner)};
}

std::unique_ptr<Routine> build(const ops::ReorderProblem& problem, Planner& planner) {
    return std::make_unique<PaddedPixels>(problem, planner);
}

}  // namespace

Strategy<ops::ReorderProblem> padded_pixels_reorder() { return {"padded_pixels", offer, build}; }

}  // namespace lanewise::cpu
