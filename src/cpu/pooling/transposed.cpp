#include "core/text.hpp"
#include "cpu/pooling/separable.hpp"
#include "cpu/reorder/block_copy.hpp"

// For small images, channels first, whose rows would leave lanes idle. A few vectors' worth of
// images are turned channels last in scratch memory, pooled there, and turned back.
namespace lanewise::cpu {
namespace {

using pooling::Geometry;

// The same pooling of so many channels, last and without gaps.
Geometry in_scratch(const ops::PoolingProblem& problem, Index lanes) {
    Geometry turned(problem, {}, {lanes, f32_bytes, f32_bytes});
    turned.src[2] = turned.dst[2] = lanes * f32_bytes;
    for (const int axis : {2, 1}) {
        turned.src[axis - 1] = turned.src[axis] * turned.window.axes[axis].input;
        turned.dst[axis - 1] = turned.dst[axis] * turned.window.axes[axis].output;
    }
    return turned;
}

// The elements of one image in row-major order, if one stride leads through them.
std::optional<Sweep> pixels_of(const Tensor& tensor) {
    const Tensor row_major = Tensor::dense(f32, tensor.shape());
    const std::vector<Box> image = *cover(tensor, row_major, pooling::spatial_dims);
    if (image.size() != 1 || image[0].sweeps.size() > 1) return std::nullopt;
    return image[0].sweeps.empty() ? Sweep{} : image[0].sweeps[0];
}

class Transposed final : public Routine {
public:
    using Problem = ops::PoolingProblem;

    Transposed(const Problem& problem, Box box, const Planner& planner)
        : cycles_(pooling::streaming_cycles(problem, box, planner)) {
        const jit::Target& target = planner.target();
        const std::optional<Sweep> inputs = pixels_of(problem.src);
        const std::optional<Sweep> outputs = pixels_of(problem.dst);
        if (!inputs || !outputs) {
            refusal_ = "the images have gaps";
            return;
        }
        inputs_ = inputs->count;
        outputs_ = outputs->count;
        const Index image_bytes = std::max(inputs_, outputs_) * f32_bytes;
        if (image_bytes > planner.caches().l2 / 4 / target.lanes) {
            refusal_ = "the images are large";
            return;
        }
        const Sweep channels = box.take_by_src();
        const Index lanes = how_many(planner.caches().l1 / 2, image_bytes,
                                     round_up(channels.count, target.lanes), target.lanes);
        const Index pixel = lanes * f32_bytes;
        tiles_ = {box, {channels}};
        turned_ = in_scratch(problem, lanes);
        bands_.emplace(*turned_, lanes, planner);
        in_ = {target,
               {f32, f32},
               {inputs_, inputs->src, pixel},
               {channels.count, channels.src, f32_bytes}};
        out_ = {target,
                {f32, f32},
                {channels.count, f32_bytes, channels.dst},
                {outputs_, pixel, outputs->src}};
        const auto groups = static_cast<double>(ceil_div(channels.count, lanes));
        cycles_ += (in_.cycles() + groups * bands_->cycles() + out_.cycles()) *
                   static_cast<double>(box.elements());
    }

    [[nodiscard]] Offer offer() const { return {.cycles = cycles_, .refusal = refusal_}; }

    void fetch_kernels(Planner& planner) {
        in_.fetch_kernel(planner);
        bands_->fetch_kernels(planner);
        out_.fetch_kernel(planner);
    }

    void run(const Buffers& buffers, const Team& team) const override {
        const Geometry& turned = *turned_;
        const Index lanes = turned.lanes.count;
        tiles_.for_each(buffers, team, team.workers_for(cycles_), {lanes}, [&](const auto& tile) {
            std::byte* results = tile.scratch + inputs_ * turned.src[2];
            std::byte* band = results + outputs_ * turned.dst[2];
            in_(tile.src, tile.scratch, inputs_, tile.part[0].size());
            for (Index depth = 0; depth < turned.outputs(0).count; ++depth) {
                for (Index row = 0; row < turned.outputs(1).count; row += bands_->size().rows) {
                    const Interval rows{
                        row, std::min(row + bands_->size().rows, turned.outputs(1).count)};
                    (*bands_)(tile.scratch, results + depth * turned.dst[0] + row * turned.dst[1],
                              band, {1, depth, rows, {0, turned.outputs(2).count}, lanes});
                }
            }
            out_(results, tile.dst, tile.part[0].size(), outputs_);
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors along channels, {} images turned at a time", turned_->lanes.count);
    }

    [[nodiscard]] Workspace workspace() const override {
        return {.per_worker = (inputs_ + outputs_) * turned_->src[2] + bands_->scratch_bytes()};
    }

private:
    double cycles_;
    const char* refusal_ = nullptr;
    Index inputs_ = 0;  // Of one image.
    Index outputs_ = 0;
    Tiles<1> tiles_;
    std::optional<Geometry> turned_;
    std::optional<pooling::SeparableBands> bands_;
    BlockCopy in_;
    BlockCopy out_;
};

}  // namespace

Strategy<ops::PoolingProblem> transposed_pooling() {
    return boxwise<Transposed, pooling::boxes_of>("oldtr");
}

}  // namespace lanewise::cpu
