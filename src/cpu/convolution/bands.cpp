#include "cpu/convolution/bands.hpp"

#include "core/epilogue.hpp"
#include "core/pieces.hpp"
#include "core/text.hpp"
#include "cpu/kernels/epilogue.hpp"

namespace lanewise::cpu {
namespace {

using ops::WindowAxis;

// Whether a dimension has a plain stride in every image tensor, so that it can be cut anywhere.
bool can_cut(const ops::Problem& problem, int dim) {
    const auto plain = [&](const Tensor* tensor) {
        const Layout& layout = tensor->layout;
        return layout.pieces(dim).size() <= 1 && layout.padded_size(dim) == layout.size(dim);
    };
    return plain(&problem.src) && std::ranges::all_of(epilogue_tensors(problem), plain);
}

void shorten(Tensor& tensor, int dim, Index size) {
    tensor.layout = with_pieces(tensor.layout, dim, size, {{size, tensor.layout.stride(dim)}});
}

// A band's place along the batch and along the outermost spatial axis that has several outputs.
struct Band {
    Interval images;
    Interval inputs;
    Interval outputs;
    Index padding = 0;

    [[nodiscard]] bool is_shaped_like(const Band& other) const {
        return images.size() == other.images.size() && inputs.size() == other.inputs.size() &&
               outputs.size() == other.outputs.size() && padding == other.padding;
    }
};

template <class Problem>
class Bands {
public:
    Bands(const Problem& problem, const Planner& planner)
        : problem_(problem), axis_(3 - problem.window.rank), images_(problem.batch) {
        while (axis_ < 2 && dst_lines() == 1) ++axis_;
        lines_ = dst_lines();
        if (problem.src.elements() == 0 || !can_cut(problem, 0)) return;

        const Index pixels = wanted_pixels(planner);
        images_ = even_part(problem.batch, std::max<Index>(pixels / problem.window.outputs(), 1));
        if (images_ > 1 || !can_cut(problem, dim())) return;

        // Whole Winograd tiles, and enough lines that few inputs are copied for two bands.
        const Index overlap = (along().taps - 1) * along().dilation / along().stride;
        const Index wanted = pixels / (problem.window.outputs() / along().output);
        const Index step = transposed ? along().stride : 1;
        const Index most = std::max({wanted, 4 * overlap, Index{1}});
        lines_ = step * round_up(even_part(ceil_div(dst_lines(), step), most), 4);
        while (per_image() > 1 && !has_few_shapes()) lines_ *= 2;
    }

    [[nodiscard]] Index count() const { return ceil_div(problem_.batch, images_) * per_image(); }

    // The dimension of the tensors that is cut into lines.
    [[nodiscard]] int dim() const { return axis_ + problem_.window.rank - 1; }

    Band operator[](Index band) const {
        const Index image = band / per_image() * images_;
        const Interval images{image, std::min(image + images_, problem_.batch)};
        if (per_image() == 1) return {images, {0, src_lines()}, {0, dst_lines()}, along().padding};
        const Index line = band % per_image() * lines_;
        const Interval outputs{line, std::min(line + lines_, dst_lines())};
        const Interval window = window_of(outputs);
        const Interval inputs = intersect(window, {0, src_lines()});
        return {images, inputs, outputs, inputs.begin - window.begin};
    }

    // A band of each shape. Only those at the ends can differ.
    [[nodiscard]] std::vector<Band> shapes() const {
        std::vector<Band> found;
        for (const Index number : {Index{0}, Index{1}, count() - 2, count() - 1}) {
            const Band band = (*this)[number];
            const auto alike = [&](const Band& other) { return other.is_shaped_like(band); };
            if (std::ranges::none_of(found, alike)) found.push_back(band);
        }
        return found;
    }

    [[nodiscard]] Problem problem_of(const Band& band) const {
        Problem part = problem_;
        part.batch = band.images.size();
        WindowAxis& axis = part.window.axes[axis_];
        if (per_image() > 1) {
            const Interval input = transposed ? band.outputs : band.inputs;
            const Interval output = transposed ? band.inputs : band.outputs;
            axis.padding = input.begin - along().input_at(output.begin, 0);
            axis.padding_end = along().input_at(output.end - 1, axis.taps - 1) + 1 - input.end;
            axis.input = input.size();
            axis.output = output.size();
        }
        const auto cut = [&](Tensor& tensor, Index lines) {
            shorten(tensor, 0, part.batch);
            if (per_image() > 1) shorten(tensor, dim(), lines);
        };
        cut(part.src, band.inputs.size());
        cut(part.dst, band.outputs.size());
        for (Step& step : part.epilogue) {
            if (has_operand(step.kind)) cut(step.operand, band.outputs.size());
        }
        return part;
    }

private:
    static constexpr bool transposed = std::is_same_v<Problem, ops::TransposedProblem>;

    [[nodiscard]] const WindowAxis& along() const { return problem_.window.axes[axis_]; }
    [[nodiscard]] Index src_lines() const { return transposed ? along().output : along().input; }
    [[nodiscard]] Index dst_lines() const { return transposed ? along().input : along().output; }
    [[nodiscard]] Index per_image() const { return ceil_div(dst_lines(), lines_); }

    // The lines of src, padding included, that these lines of dst depend on.
    [[nodiscard]] Interval window_of(Interval outputs) const {
        if (transposed) {
            return {ceil_div(outputs.begin - along().input_at(0, along().taps - 1), along().stride),
                    ceil_div(outputs.end - along().input_at(0, 0), along().stride)};
        }
        return {along().input_at(outputs.begin, 0),
                along().input_at(outputs.end - 1, along().taps - 1) + 1};
    }

    // Half of L2, but every band reads all the weights: large ones need more pixels to pay.
    [[nodiscard]] Index wanted_pixels(const Planner& planner) const {
        constexpr Index for_large_weights = 1024;
        const Index bytes = (is_float(problem_.src.type) ? 4 : 1) * problem_.src.elements() +
                            bytes_of(problem_.dst.type) * problem_.dst.elements();
        const Index pixel_bytes = ceil_div(bytes, problem_.batch * problem_.window.outputs());
        const Index l2 = planner.caches().l2;
        const bool large = 4 * problem_.weights->elements() > l2 / 4;
        return std::max(l2 / 2 / pixel_bytes, large ? for_large_weights : 1);
    }

    // Whether padding reaches only the first band and the last two, and fills none of them.
    [[nodiscard]] bool has_few_shapes() const {
        const Index last = per_image() - 1;
        return !(*this)[0].inputs.empty() && !(*this)[last].inputs.empty() &&
               (*this)[1].padding == 0 &&
               (last < 2 || window_of((*this)[last - 2].outputs).end <= src_lines());
    }

    const Problem& problem_;
    int axis_;
    Index images_;  // In a band.
    Index lines_ = 0;
};

template <class Problem>
class Banded final : public Routine {
public:
    Banded(const Problem& problem, const Bands<Problem>& bands, const Strategy<Problem>& whole,
           Planner& planner)
        : problem_(problem),
          bands_(bands),
          views_(epilogue_tensors(problem)),
          cycles_(offer_in_bands(problem, planner, whole).cycles) {
        for (const Band& band : bands.shapes()) {
            auto part = std::make_unique<const Problem>(bands.problem_of(band));
            auto routine = whole.build(*part, planner);
            inner_ = larger(inner_, routine->workspace());
            shapes_.push_back({band, std::move(part), std::move(routine)});
        }
        // Copies that are far too large for the cache are not worth having once for each worker.
        shares_all_ = inner_.shared > 8 * planner.caches().l2;
    }

    // As long as there is a band for every worker, each takes its own. They share the rest.
    void run(const Buffers& buffers, const Team& team) const override {
        const int workers = team.workers_for(cycles_);
        const Index separate = shares_all_ ? 0 : bands_.count() / workers * workers;
        team.for_each(separate, workers, [&](Index band, std::byte* scratch) {
            SerialExecutor serial;
            compute(buffers, bands_[band], Team(serial, 1, inner_, scratch));
        });
        for (Index band = separate; band < bands_.count(); ++band) {
            compute(buffers, bands_[band], team);
        }
    }

    [[nodiscard]] std::string describe() const override {
        return text("{} bands, each {}", bands_.count(), shapes_.front().routine->describe());
    }

    [[nodiscard]] Workspace workspace() const override {
        return shares_all_ ? inner_ : Workspace{inner_.shared, Team::bytes_needed(inner_, 1)};
    }

    [[nodiscard]] const Packer* packer() const override {
        return shapes_.front().routine->packer();
    }

private:
    struct Shape {
        Band band;
        std::unique_ptr<const Problem> problem;
        std::unique_ptr<const Routine> routine;
    };

    void compute(const Buffers& buffers, const Band& band, const Team& team) const {
        const auto offset = [&](const Tensor& tensor, Index line) {
            const Index within = line == 0 ? 0 : line * tensor.layout.stride(bands_.dim());
            return (band.images.begin * tensor.layout.stride(0) + within) * bytes_of(tensor.type);
        };
        std::array<const std::byte*, max_operands> operands{};
        for (std::size_t i = 0; i < buffers.operands.size(); ++i) {
            operands[i] = buffers.operands[i] + offset(*views_[i + 1], band.outputs.begin);
        }
        Buffers part = buffers;
        part.src += offset(problem_.src, band.inputs.begin);
        part.dst += offset(problem_.dst, band.outputs.begin);
        part.operands = std::span(operands).first(buffers.operands.size());
        const auto alike = [&](const Shape& shape) { return shape.band.is_shaped_like(band); };
        std::ranges::find_if(shapes_, alike)->routine->run(part, team);
    }

    const Problem& problem_;
    Bands<Problem> bands_;
    std::vector<const Tensor*> views_;
    double cycles_;
    std::vector<Shape> shapes_;
    Workspace inner_;
    bool shares_all_ = false;  // Whether the workers share every band.
};

}  // namespace

template <class Problem>
Offer offer_in_bands(const Problem& problem, const Planner& planner,
                     const Strategy<Problem>& whole) {
    Offer offer = whole.offer(problem, planner);
    const Bands bands(problem, planner);
    if (offer.refusal != nullptr || bands.count() == 1) return offer;

    // The band with the least padding stands for all. One pays for any packing, and the others find
    // the weights packed.
    const auto inputs = [](const Band& each) { return each.inputs.size(); };
    Problem band = bands.problem_of(std::ranges::max(bands.shapes(), {}, inputs));
    const double others =
        static_cast<double>(problem.dst.elements()) / static_cast<double>(band.dst.elements()) - 1;
    offer.cycles = whole.offer(band, planner).cycles;
    band.constant_weights = true;
    offer.cycles += others * whole.offer(band, planner).cycles;
    return offer;
}

template <class Problem>
std::unique_ptr<Routine> build_in_bands(const Problem& problem, Planner& planner,
                                        const Strategy<Problem>& whole) {
    const Bands bands(problem, planner);
    const std::string format = whole.offer(problem, planner).weights_format;
    const auto is_taken = [&](const Band& band) {
        const Offer offer = whole.offer(bands.problem_of(band), planner);
        return offer.refusal == nullptr && offer.weights_format == format;
    };
    if (bands.count() == 1 || !std::ranges::all_of(bands.shapes(), is_taken)) {
        return whole.build(problem, planner);
    }
    return std::make_unique<Banded<Problem>>(problem, bands, whole, planner);
}

template Offer offer_in_bands(const ops::ConvolutionProblem&, const Planner&,
                              const Strategy<ops::ConvolutionProblem>&);
template std::unique_ptr<Routine> build_in_bands(const ops::ConvolutionProblem&, Planner&,
                                                 const Strategy<ops::ConvolutionProblem>&);
template Offer offer_in_bands(const ops::TransposedProblem&, const Planner&,
                              const Strategy<ops::TransposedProblem>&);
template std::unique_ptr<Routine> build_in_bands(const ops::TransposedProblem&, Planner&,
                                                 const Strategy<ops::TransposedProblem>&);

}  // namespace lanewise::cpu
