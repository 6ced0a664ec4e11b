#include "core/text.hpp"
#include "cpu/windows/method.hpp"
#include "cpu/windows/pass.hpp"

// For planes, and for a few channels last, which would leave lanes idle. A band of rows is turned,
// so that the pass along the width has a row in each lane. Turned back, it passes down into dst
// with vectors along the width.
namespace lanewise::cpu::windows {
namespace {

class ByRows final : public Method {
public:
    [[gnu::cold]] ByRows(const ops::Problem& problem, Filter filter, const Planner& planner)
        : Method(problem, std::move(filter)) {
        bool interleaved = channels_ < planner.target().lanes;
        for_each_image([&](const Image& image) {
            const Block& format = image.format();
            interleaved &= image.block() == 0 && format.strides[2] == channels_ * format.lane;
        });
        pixel_ = interleaved ? channels_ : 1;
        clears_scratch_ = true;
        if (indices_) refusal_ = "it has no indices";
        if (refusal_ == nullptr) choose_tile(planner);
        if (refusal_ == nullptr) lay_out(planner);
    }

    void fetch_kernels(Planner& planner) override {
        tables_.hold();
        turn_.fetch_kernel(planner);
        sideways_.fetch_kernel(planner);
        turn_back_.fetch_kernel(planner);
        down_.fetch_kernel(planner, problem_.epilogue, true);
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors along the width, {} rows turned at a time, tiles of {} by {}", rows_,
                    pixel_, join(tile_, "x"));
    }

private:
    // A block of the tensor whose lanes run along its rows.
    [[nodiscard]] Block along_row(Block block) const {
        if (pixel_ == 1) block.lane = block.strides[2];
        if (outputs_[2] == 1 && pixel_ == 1) block.lane = bytes_of(block.type);
        block.strides[2] = 0;
        return block;
    }

    void choose_tile(const Planner& planner) {
        const Index vector = planner.target().lanes;
        const Axis& height = *filter_.axes[1];
        step_ = Pass::widest_step(planner.target(), filter_);
        rows_ = std::max(step_ / 2 / pixel_, 2 * height.reach(1));
        rows_ = round_up(std::clamp<Index>(height.inputs, 1, std::max<Index>(rows_, 1)), vector);

        Extents tile = outputs_;
        tile = {1, std::min<Index>(tile[1], 1024), tile[2]};
        Interval fitting{1, tile[1] + 1};  // The most rows whose inputs fit lie in here.
        while (fitting.size() > 1) {
            const Index middle = (fitting.begin + fitting.end) / 2;
            (height.reach(middle) <= rows_ ? fitting.begin : fitting.end) = middle;
        }
        tile[1] = fitting.begin;

        const auto bytes = [&] {
            const Extents inputs = filter_.reach(tile);
            return volume({rows_, pixel_ * f32_bytes, inputs[2]}) +
                   volume({rows_, pixel_ * f32_bytes, tile[2]}) *
                       static_cast<double>(inputs[0] + 1);
        };
        const auto limit = static_cast<double>(planner.caches().l2);
        while (bytes() > limit / 4 && tile[2] > step_) tile[2] = round_up(tile[2] / 2, step_);
        if (bytes() > 2 * limit) refusal_ = "the windows are large";
        set_tile(pixel_, tile);
    }

    void lay_out(const Planner& planner) {
        const jit::Target& target = planner.target();
        const Extents inputs = filter_.reach(tile_);
        const Index lanes = rows_ * pixel_;
        const Index column = rows_ * f32_bytes;
        const Index length = tile_[2] * pixel_;
        const Index pitch = round_up(length * f32_bytes, cache_line);
        turned_ = Block::lanes_last(f32, lanes, {1, 1, 0});
        band_ = {nullptr, f32, f32_bytes, {rows_ * pitch, pitch, 0}, 0};
        inputs_at_ = reserve(inputs[2] * pixel_ * column);
        outputs_at_ = reserve(length * column);
        band_at_ = reserve(inputs[0] * band_.strides[0]);

        // Rows that are too few for a vector are turned as they are. More go in whole vectors.
        const Block& src = src_.format();
        const Index usual_rows = inputs[1] < target.lanes ? inputs[1] : rows_;
        turn_ = {target,
                 {src.type, f32},
                 {inputs[2] * pixel_, pixel_ == 1 ? src.strides[2] : src.lane, column},
                 {usual_rows, src.strides[1], f32_bytes}};
        sideways_ = {target,
                     filter_,
                     Pass::sideways,
                     {turned_, turned_},
                     {std::min(step_, lanes), lanes, lanes}};
        turn_back_ = {target, {f32, f32}, {rows_, f32_bytes, pitch}, {length, column, f32_bytes}};

        std::vector<Block> operands;
        for (const Image& operand : operands_) operands.push_back(along_row(operand.format()));
        down_ = {target,
                 filter_,
                 Pass::down,
                 {.src = band_, .dst = along_row(dst_.format()), .operands = operands},
                 {std::min(step_, length), length, outputs_[2] * pixel_}};
        const double side =
            turn_.cycles() + sideways_.cycles({1, 1, tile_[2]}, lanes) + turn_back_.cycles() +
            0.75 * exposed_cycles * volume({lanes, inputs[2] + tile_[2], 1}) / target.lanes;
        set_cycles(static_cast<double>(inputs[0]) * side + down_.cycles({1, tile_[1], 1}, length),
                   planner);
        vector_ = target.lanes;
    }

    void compute(const Task& task) const override {
        const Part read = inputs_of(task);
        const auto [depths, rows, columns] = sizes_of(read.region);
        const Extents outputs = sizes_of(task.outputs.region);
        const Index length = outputs[2] * pixel_;
        const Block src = src_.at(task.buffers.src, read);
        const Block inputs = turned_.at(task.scratch + inputs_at_);
        const Block passed = turned_.at(task.scratch + outputs_at_);
        const Block band = band_.at(task.scratch + band_at_);
        for (Index depth = 0; depth < depths; ++depth) {
            const auto turn = [&](Index first, Index count) {
                turn_(src.data + depth * src.strides[0] + first * src.strides[1],
                      inputs.data + first * f32_bytes, columns * pixel_, count);
            };
            const Index tail = rows > vector_ ? rows % vector_ : 0;
            turn(0, rows - tail);
            if (tail > 0) turn(rows - vector_, vector_);
            sideways_(tables_, task.scratch, {inputs, passed}, {1, 1, outputs[2]}, rows_ * pixel_);
            turn_back_(passed.data, band.data + depth * band.strides[0], round_up(rows, vector_),
                       length);
        }
        for (Block& operand : task.operands) operand = along_row(operand);
        const Block dst = along_row(dst_.at(task.buffers.dst, task.outputs));
        down_(tables_, task.scratch, {.src = band, .dst = dst, .operands = task.operands},
              {1, outputs[1], 1}, length);
    }

    Index pixel_ = 1;  // The channels that go together.
    Index rows_ = 0;   // Of src, that a band has room for.
    Index step_ = 0;
    Index vector_ = 0;

    Block turned_{};
    Block band_{};
    Index inputs_at_ = 0;
    Index outputs_at_ = 0;
    Index band_at_ = 0;

    BlockCopy turn_;
    Pass sideways_;
    BlockCopy turn_back_;
    Pass down_;
};

}  // namespace

std::unique_ptr<Method> windows_by_rows(const ops::Problem& problem, Filter filter,
                                        const Planner& planner) {
    return std::make_unique<ByRows>(problem, std::move(filter), planner);
}

}  // namespace lanewise::cpu::windows
